// Every request of the console. The API key is kept in this module, and nowhere else.

import { parseAnswer } from "./json.js";

const ROOT = new URL("..", import.meta.url); // behind a proxy, this has its prefix
const SILENCE_MS = 30_000; // the writer's long answers send a line each second

let key = null;

/** Fires `away` and `back` as the writer stops and starts answering, and `refused` if it refuses the key. */
export const writer = new EventTarget();

/** The writer's problem document. */
export class Refusal extends Error {
  constructor({ code, detail, status }) {
    super(`${status === 503 ? "Unavailable" : status >= 500 ? "Failed" : "Refused"}: ${detail}`);
    Object.assign(this, { code, status });
  }
}

/** No answer came from the writer, so a request may or may not have been carried out. */
export class Away extends Error {}

export const isSignedIn = () => key !== null;

export function forgetKey() {
  key = null;
}

/** A request that needs the key but no Redis, so the console opens while Redis is down. */
export const probe = (options) => call("GET", "rules", { channel: "console" }, options);

export async function signIn(offered) {
  await probe({ credential: offered });
  key = offered;
}

export async function redeem(ticket) {
  key = (await call("POST", "../console/ticket", {}, { credential: ticket })).key;
}

/**
 * Calls `/v1/ROUTE`, and gives its JSON or null. Names go in the query, where no proxy rewrites `..` or `//`.
 */
export async function call(method, route, query, options) {
  const text = (await read(method, route, query, options)).text;
  return text ? parseAnswer(text) : null;
}

/** Gives a function that GETs a document, and gives the same object again for as long as its ETag holds. */
export function revalidating(route, query, signal) {
  let etag, known;
  return async () => {
    const headers = etag ? { "If-None-Match": etag } : {};
    const { text, response } = await read("GET", route, query, { signal, headers });
    if (response.status !== 304) [known, etag] = [parseAnswer(text), response.headers.get("ETag")];
    return known;
  };
}

/** Calls `onLine` with each line of an NDJSON answer. */
export async function eachLine(method, route, query, signal, onLine) {
  let rest = "";
  await exchange(method, route, query, { signal }, (text) => {
    const lines = text.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines.filter((each) => each.trim()).map(parseAnswer)) {
      if (line.error) throw new Refusal(line.error);
      onLine(line);
    }
  });
}

/**
 * For `.catch()`, where there being no such thing is no failure. A channel with no rule and no data is one.
 */
export function nullIfAbsent(error) {
  if (error.code === "not_found" || error.code === "no_rule") return null;
  throw error;
}

async function read(method, route, query, options = {}) {
  let text = "";
  const response = await exchange(method, route, query, options, (piece) => (text += piece));
  return { text, response };
}

async function exchange(method, route, query, { signal, headers, body, credential }, onText) {
  const url = new URL(`v1/${route}`, ROOT);
  const given = Object.entries(query ?? {}).filter(([, value]) => value != null && value !== "");
  url.search = given.map(([name, value]) => `${name}=${encodeURIComponent(value)}`).join("&");
  const used = credential ?? key;
  const silence = new AbortController();

  async function patiently(promise) {
    const timer = setTimeout(() => silence.abort(), SILENCE_MS);
    try {
      return await promise;
    } catch {
      signal?.throwIfAborted();
      throw away("The writer is not answering.");
    } finally {
      clearTimeout(timer);
    }
  }

  const request = new Request(url, {
    method,
    body,
    // A header holds bytes, and a key may be any UTF-8.
    headers: {
      ...headers,
      Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(used))}`,
    },
    cache: "no-store", // keeps messages off the disk
    redirect: "error",
    signal: signal ? AbortSignal.any([signal, silence.signal]) : silence.signal,
  });
  const response = await patiently(fetch(request));
  const type = response.headers.get("Content-Type") ?? "";
  if (!type.includes("json") && response.status !== 204 && response.status !== 304) {
    const failure = `A proxy answered in the writer’s place, with status ${response.status}.`;
    throw response.status === 413 ? new Error(`${failure} The message is too large for it.`) : away(failure);
  }
  if (response.status >= 400) {
    const problem = await patiently(response.json());
    if (!problem?.code || !problem.detail) throw away(`A proxy answered with status ${response.status}.`);
    // A 503 may mean that Redis is away, or be a proxy's word for a writer that is. The probe tells which.
    if (response.status === 503 && route === "rules") throw away("The writer is not answering.");
    if (response.status === 503) probe().catch(() => {});
    if (response.status === 401 && credential === undefined && used === key)
      writer.dispatchEvent(new Event("refused"));
    throw new Refusal(problem);
  }
  writer.dispatchEvent(new Event("back"));
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let piece; reader && !(piece = await patiently(reader.read())).done;) onText(piece.value);
  return response;
}

function away(detail) {
  writer.dispatchEvent(new CustomEvent("away", { detail }));
  return new Away(detail);
}
