// URLs of an edge, and requests to it.

import { fault, problem } from "./errors.js";
import { pause } from "./timers.js";

/** Channels go in the query, escaped, because proxies rewrite `a/../b` and `a//b` in a path, and a bare `;`. */
export function route(edge, name, pairs) {
  return `${edge}/v1/${name}?${new URLSearchParams(pairs.filter(([, value]) => value != null))}`;
}

/** The query that resumes each subscription. Those with no position yet must agree on `last`. */
export function startQuery(subscriptions) {
  const pairs = subscriptions.flatMap((each) => [
    ["channel", each.channel],
    ["after", each.position ?? ""],
  ]);
  return [...pairs, ["last", subscriptions.find((each) => each.position === null)?.last || null]];
}

/** Throws unless the answer is a success. Only an error that an edge itself wrote has a `status`. */
export async function request(url, { token, headers, ...options }) {
  // The token goes in a header, although that costs a CORS preflight, because proxies log URLs.
  if (token) headers = { ...headers, Authorization: `Bearer ${token}` };
  let response;
  try {
    response = await fetch(url, { cache: "no-store", credentials: "omit", headers, ...options });
  } catch {
    throw fault("unreachable", "the edge cannot be reached, or does not allow this origin");
  }
  if (response.ok) return response;
  const fields = await response.json().catch(() => null);
  if (typeof fields?.code === "string") throw problem({ ...fields, status: response.status });
  if (response.status === 413)
    throw problem({ code: "too_large", detail: "too large for a proxy", status: 413 });
  throw fault("unreachable", `something other than an edge answered ${response.status}`);
}

/** The answer's JSON. It must have `field`, or be a 204 if that is null: a captive portal also answers 200. */
export async function readJson(response, field) {
  if (field === null && response.status === 204) return {};
  const body = await response.json().catch(() => null);
  if (body?.[field] === undefined) throw fault("unreachable", "the answer is cut short, or not an edge's");
  return body;
}

/** A request and its JSON answer, given up after `ms` or when `signal` aborts. */
export async function exchange(url, field, { ms, signal, ...options }) {
  const attempt = new AbortController();
  pause(ms, attempt.signal).then(() => attempt.abort());
  const abort = () => attempt.abort();
  if (signal.aborted) abort();
  signal.addEventListener("abort", abort);
  try {
    return await readJson(await request(url, { ...options, signal: attempt.signal }), field);
  } finally {
    signal.removeEventListener("abort", abort);
    abort();
  }
}

/** Null if the edge gives a good answer, or else the error. */
export function probe(url, field, options) {
  return exchange(url, field, options).then(
    () => null,
    (error) => error,
  );
}

/** Probes with the cheapest request that needs both the edge and its Redis. */
export function probeHistory(edge, channel, options) {
  return probe(route(edge, "history", Object.entries({ channel, limit: 1 })), "messages", options);
}
