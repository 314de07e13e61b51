// Backoff, pauses, deadlines and a stopwatch.

import { fault } from "./errors.js";

const BACKOFF_FIRST_MS = 500;
const BACKOFF_MOST_MS = 15_000;
export const TIMER_MOST_MS = 2 ** 31 - 1; // a longer timer would fire at once

/** Milliseconds to wait before the next try: exponential with jitter, on top of any `Retry-After`. */
export function backoff(failures, { retryAfter } = {}) {
  const ceiling = Math.min(BACKOFF_MOST_MS, BACKOFF_FIRST_MS * 2 ** failures);
  return (retryAfter ?? 0) * 1000 + ceiling * (0.2 + 0.8 * Math.random());
}

/** Resolves after `ms`, or as soon as `signal` aborts. */
export function pause(ms, signal) {
  return new Promise((resolve) => {
    const finish = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", finish);
      resolve();
    };
    const timer = setTimeout(finish, signal.aborted ? 0 : Math.min(ms, TIMER_MOST_MS));
    signal.addEventListener("abort", finish);
  });
}

/** `promise`, or a rejection after `ms`. */
export function within(ms, promise) {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(fault("unreachable", `no answer in ${ms} ms`)), ms);
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/**
 * Returns a function that gives the milliseconds since now. It reads two clocks, because `performance.now()`
 * stops while the machine sleeps and `Date.now()` can be set back.
 */
export function stopwatch() {
  const [date, uptime] = [Date.now(), performance.now()];
  return () => Math.max(Date.now() - date, performance.now() - uptime);
}
