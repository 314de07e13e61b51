// Repeats a request while somebody can see its answer.

import { isSignedIn } from "./api.js";

const waiting = new Set();

/** Restarts the polls that stopped while the tab was hidden or signed out. */
export function resumePolls() {
  for (const run of [...waiting]) run();
}

document.addEventListener("visibilitychange", resumePolls);

/**
 * Runs `work` now, and `ms` after each run ends, until `signal` aborts. Gives a function that runs it at
 * once.
 */
export function poll(signal, ms, work) {
  let timer,
    running = false,
    again = false;

  async function run() {
    clearTimeout(timer);
    waiting.delete(run);
    if (signal.aborted) return;
    if (document.hidden || !isSignedIn()) return void waiting.add(run);
    again = running;
    if (running) return;
    running = true;
    try {
      await work();
    } finally {
      running = false;
      timer = setTimeout(run, again ? 0 : ms);
    }
  }

  signal.addEventListener("abort", run);
  run();
  return run;
}
