// Checks of what the application passes in.

import { fault } from "./errors.js";
import { TIMER_MOST_MS } from "./timers.js";

/** The edges' addresses, with no trailing slash. By default, the edge that served this file. */
export function edgeUrls(url) {
  url ??= import.meta.url?.match(/^(https?:.*)\/v1\/client\.js(\?|#|$)/)?.[1];
  if (url == null || url.length === 0)
    throw new TypeError("url is needed: the address of an edge, or a list");
  return [url].flat().map((each) => {
    const { protocol, origin, pathname } = new URL(each, globalThis.location?.href);
    if (!/^https?:$/.test(protocol)) throw new TypeError(`url must be http or https, and is ${each}`);
    return origin + pathname.replace(/\/+$/, "");
  });
}

export function checkedTimeout(name, ms) {
  if (typeof ms === "number" && ms > 0) return Math.min(ms, TIMER_MOST_MS);
  throw new TypeError(`${name} must be a positive number of milliseconds`);
}

/** An edge checks the rest. A name that is altered on its way would match no answer, so it is refused here. */
export function checkName(name, what) {
  if (typeof name !== "string" || !/^\P{Cs}{1,255}$/u.test(name)) {
    throw fault(`bad_${what}`, `the ${what} name must be a string of 1 to 255 bytes of UTF-8`);
  }
}

export function checkId(id) {
  if (typeof id !== "string" || !/^\d+-\d+$/.test(id)) {
    throw fault("bad_cursor", `a message's ID must be a string such as "1766656800417-42"`);
  }
}

export function checkKey(key) {
  if (typeof key !== "string" || !/^[!-~]{1,255}$/.test(key)) {
    throw fault("bad_key", "a key must be 1 to 255 printable ASCII characters, with no spaces");
  }
}

/** Call it at once, so that a resend is the same even if `data` is changed. */
export function jsonOf(data) {
  const json = JSON.stringify(data);
  if (json === undefined) throw fault("bad_json", "data must be a JSON value");
  return json;
}
