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
