// What the subscriptions, the connector and the post queue of one client share.

import { fault, notify } from "./errors.js";

export class ClientState {
  /** The `Tokens` in use. `setToken` replaces it. */
  tokens;
  /** From `disconnect()` until `connect()`, and after `close()`. */
  paused = false;
  /** Aborted by `close()`. */
  life = new AbortController();
  /** Which of `edges` is in use. */
  edgeIndex = 0;
  #status = { state: "disconnected", transport: null, url: null };
  #listeners = new Set();

  /** Call `changed()` after a change of subscriptions or token, to bring the connection up to date. */
  constructor(edges, timeouts, changed) {
    Object.assign(this, { edges, timeouts, changed });
  }

  get edge() {
    return this.edges[this.edgeIndex];
  }

  get connected() {
    return this.#status.state === "connected";
  }

  checkOpen() {
    if (this.life.signal.aborted) throw fault("closed", "the client was closed");
  }

  nextEdge() {
    this.edgeIndex = (this.edgeIndex + 1) % this.edges.length;
  }

  listen(listener) {
    this.#listeners.add(listener);
    notify(listener, this.#status);
    return () => void this.#listeners.delete(listener);
  }

  report(state, transport = null, url = null) {
    const status = { state, transport, url };
    if (Object.keys(status).every((key) => status[key] === this.#status[key])) return;
    this.#status = Object.freeze(status);
    // A listener may change the state again, and the other listeners must not then be told the older one.
    for (const listener of [...this.#listeners]) if (this.#status === status) notify(listener, status);
  }

  reportClosed() {
    this.report("closed");
    this.#listeners.clear();
  }
}
