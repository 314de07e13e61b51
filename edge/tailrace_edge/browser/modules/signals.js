// Sends signals. Unlike a post, a signal goes at once or not at all: a late one would be wrong.

import { fault, isTemporary } from "./errors.js";
import { exchange, route } from "./http.js";
import { randomKey } from "./posts.js";
import { pause, stopwatch } from "./timers.js";
import { senderOf } from "./tokens.js";
import { SocketConnection } from "./websocket.js";

const UNANSWERED_SIGNALS = 32; // more would only wait in the browser, in front of posts

const signature = (channel, event, sender, json) => JSON.stringify([channel, event, sender, json]);

export class Signals {
  #state;
  #unanswered = 0;
  // Channels that are over their rate. A signal for each move of a pointer would get the socket closed.
  #resting = new Set();
  // An edge cannot tell which stream a POST belongs to, so it sends the signal back. These are awaited.
  #echoes = new Set();

  constructor(state) {
    this.#state = state;
  }

  /** Whether an edge took it. Throws only if an edge would refuse it again. */
  async send(signal, connector) {
    const state = this.#state;
    if (state.paused || this.#unanswered >= UNANSWERED_SIGNALS || this.#resting.has(signal.channel)) return false;
    const [{ tokens }, elapsed] = [state, stopwatch()];
    this.#unanswered++;
    try {
      await tokens.use((token) => {
        const ms = state.timeouts.connect - elapsed();
        if (ms <= 0 || state.paused || tokens !== state.tokens) throw fault("timed_out", "the signal is stale");
        return this.#transmit(signal, connector.connection, token, ms);
      });
      return true;
    } catch (error) {
      if (!isTemporary(error)) throw error;
      if (error.retryAfter) this.#rest(signal.channel, error.retryAfter);
      if (error.code === "unreachable" && !connector.active) state.nextEdge();
      return false;
    } finally {
      this.#unanswered--;
    }
  }

  /** Whether this client sent it. Each signal that it sent by HTTP hides one that is the same. */
  isEcho({ channel, event, sender = null, data }) {
    if (!this.#echoes.size) return false;
    const heard = signature(channel, event, sender, JSON.stringify(data));
    return this.#echoes.delete([...this.#echoes].find((each) => each.signature === heard));
  }

  #rest(channel, seconds) {
    if (this.#resting.has(channel)) return;
    this.#resting.add(channel);
    pause(seconds * 1000, this.#state.life.signal).then(() => this.#resting.delete(channel));
  }

  async #transmit(signal, connection, token, ms) {
    if (connection instanceof SocketConnection && connection.proven && connection.carries(signal, token)) {
      return connection.post({ op: "signal", ...signal }, ms, connection.signal);
    }
    const { channel, event, json } = signal;
    const echo = { signature: signature(channel, event, senderOf(token), json) };
    this.#echoes.add(echo);
    pause(this.#state.timeouts.connect, this.#state.life.signal).then(() => this.#echoes.delete(echo));
    const url = route(this.#state.edge, "signal", Object.entries({ channel, event }));
    // Chromium itself resends a POST when a kept-alive connection breaks.
    const headers = { "Content-Type": "application/json", "Idempotency-Key": randomKey() };
    const options = { method: "POST", body: json, headers };
    try {
      await exchange(url, "channel", { ...options, token, ms, signal: this.#state.life.signal });
    } catch (error) {
      if (error.status) this.#echoes.delete(echo);
      throw error;
    }
  }
}
