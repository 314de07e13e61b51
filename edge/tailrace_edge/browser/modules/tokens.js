// The token in use, and its renewal through the application's callback.

import { blamesToken, fault } from "./errors.js";
import { backoff, within } from "./timers.js";

// A revocation covers the rest of its second, so a token that is signed at once would be refused too.
const REVOKED_MS = 1500;

function claims(token) {
  try {
    const bytes = atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
    return JSON.parse(new TextDecoder().decode(Uint8Array.from(bytes, (each) => each.charCodeAt(0)))) ?? {};
  } catch {
    return {};
  }
}

/** Milliseconds until a JWT expires by this machine's clock, or NaN. */
const lifetime = (token) => claims(token).exp * 1000 - Date.now();

/** The sender of a post that is made with `token`, or null for an anonymous one. */
export const senderOf = (token) => claims(token).sub ?? null;

function checkedToken(token) {
  if (token == null || token === "") return null;
  if (typeof token === "string" && /^[!-~]+$/.test(token.trim())) return token.trim();
  throw new TypeError("a token must be a string that holds a JWT, or null");
}

/** The tokens from one source: a string, or the application's callback. */
export class Tokens {
  value = null;
  /** The sender that `value` names, or undefined until the callback has answered. */
  sender;
  /** Why the callback last failed, until it next succeeds. */
  error = null;
  /** When to ask the callback again. */
  dueAt = Infinity;
  #callback;
  #timeout;
  #onAnswer;
  #asking = null;
  #failures = 0;
  /** Call it when another source takes over, so that nobody waits for this one's callback any longer. */
  retire;
  #retired = new Promise((resolve) => (this.retire = resolve));

  constructor(source, timeout, onAnswer) {
    this.renewable = typeof source === "function";
    this.#callback = source;
    this.#timeout = timeout;
    this.#onAnswer = onAnswer;
    if (this.renewable) this.dueAt = 0;
    else this.#take(checkedToken(source));
  }

  #take(token) {
    this.value = token;
    this.sender = senderOf(token);
  }

  /** Brings `sender` up to date. A visitor who had no token may have logged in since. */
  identify() {
    return this.renewable && !this.value ? this.renew() : this.fresh();
  }

  /** Renews the token if that is due. Never rejects: open channels must work without it. */
  async fresh() {
    if (Date.now() >= this.dueAt) await this.renew();
  }

  /** `refusal` is the edge's error, if that is the reason. */
  renew(refusal) {
    return (this.#asking ??= Promise.race([this.#ask(refusal), this.#retired]).finally(() => {
      this.#asking = null;
      this.#onAnswer();
    }));
  }

  async #ask(refusal) {
    if (refusal?.code === "token_revoked") await new Promise((resolve) => setTimeout(resolve, REVOKED_MS));
    try {
      const callback = this.#callback;
      const call = async () => checkedToken(await within(this.#timeout, Promise.resolve(callback())));
      let token = await call();
      // An edge expires a token a moment early, while a callback that caches tokens still returns it.
      if (token && token === this.value && Math.abs(lifetime(token)) < 1000) {
        await new Promise((resolve) => setTimeout(resolve, 1000));
        token = await call();
      }
      this.#take(token);
      this.error = null;
      this.#failures = 0;
      // If a new token looks expired, this machine's clock is wrong: wait for the edge to refuse it.
      const left = lifetime(this.value);
      this.dueAt = left > 0 ? Date.now() + Math.max(left * 0.75, left - 60_000, 500) : Infinity;
    } catch (cause) {
      this.error = fault("token_unavailable", `the token callback failed: ${cause?.message ?? cause}`);
      this.dueAt = Date.now() + backoff(this.#failures++);
      console.warn(`Tailrace: ${this.error.detail}`);
    }
  }

  /** Runs `call(token)`, and once more with a new token if the edge refuses the first. */
  async use(call) {
    await this.fresh();
    if (this.error && !this.value) await this.renew();
    const token = this.value;
    // Without this, a signed-in user's post could be stored as anonymous.
    if (this.error && !token) throw this.error;
    try {
      return await call(token);
    } catch (error) {
      if (!this.renewable || !blamesToken(error)) throw error;
      if (token === this.value) await this.renew(error);
      if (token === this.value) throw this.error ?? error;
      return call(this.value);
    }
  }
}
