// Keeps one connection open for the subscriptions: chooses the edge and the transport, and retries.

import { CHANGED } from "./connection.js";
import { isRefusal } from "./errors.js";
import { FrameConnection, PollConnection, StreamConnection } from "./fallbacks.js";
import { probe, probeHistory, route, startQuery } from "./http.js";
import { backoff, pause } from "./timers.js";
import { SocketConnection } from "./websocket.js";

const STABLE_MS = 5_000; // only a connection that lasts this long resets the backoff

export const TRANSPORTS = {
  ws: SocketConnection,
  sse: StreamConnection,
  poll: PollConnection,
  iframe: FrameConnection,
};

export class Connector {
  /** The connection that is open or opening, or null. */
  connection = null;
  #state;
  #subscriptions;
  #transports;
  #listener;
  #transport = 0; // which of #transports is in use
  #byUrl = true; // false after a failed handshake: a browser hides why, and a command's refusal says it
  #following = null; // an AbortController, while #follow runs

  /** `listener` has `connected()`, and `lost()` for when a post on its way may never be answered. */
  constructor(state, subscriptions, transports, listener) {
    this.#state = state;
    this.#subscriptions = subscriptions;
    this.#transports = transports;
    this.#listener = listener;
  }

  /** Whether it is connected or trying to connect. */
  get active() {
    return this.#following !== null;
  }

  /** Opens, changes or closes the connection to fit the subscriptions and the token. */
  update() {
    if (this.#subscriptions.size === 0) this.stop();
    this.connection?.update(this.#subscriptions.wanted, this.#state.tokens.value);
    if (!this.active && this.#subscriptions.wanted.length) this.#follow();
    if (!this.active) this.#state.report("disconnected");
  }

  stop() {
    if (this.connection instanceof SocketConnection) this.#listener.lost();
    this.#following?.abort();
    this.connection?.end(CHANGED);
    this.#following = this.connection = null;
  }

  preferBestTransport() {
    this.#transport = 0;
  }

  #report(state, connection) {
    this.#state.report(state, this.#transports[this.#transport], connection.edge);
  }

  #open(transport, owner, byUrl = false) {
    const Kind = TRANSPORTS[this.#transports[transport]];
    const { edge, tokens, timeouts } = this.#state;
    const connection = new Kind(edge, this.#subscriptions.wanted, tokens.value, timeouts, owner);
    if (connection instanceof SocketConnection) connection.byUrl = byUrl;
    return connection.start();
  }

  /** Opens one connection after another, for as long as there is a channel to follow. */
  async #follow() {
    const { signal } = (this.#following = new AbortController());
    let failures = 0;
    let strikes = 0; // failures of this transport in a row, each with an edge that was up
    let quiet = false; // true while a healthy connection is replaced, which listeners are not told of
    while (true) {
      const tokens = this.#state.tokens;
      if (!tokens.error) await tokens.fresh();
      if (signal.aborted) return;
      if (tokens !== this.#state.tokens) continue;
      if (!this.#subscriptions.wanted.length) break;
      const { connection, reason, lasted } = await this.#connectOnce(quiet);
      if (signal.aborted) return;
      quiet = reason === CHANGED && this.#state.connected;
      if (lasted > STABLE_MS) failures = 0;
      // A post on its way was lost with this socket, or may be stuck in the same dead network.
      if (connection instanceof SocketConnection || reason !== CHANGED) this.#listener.lost();
      if (reason === CHANGED) continue;

      if (connection.proven) this.#state.report("disconnected");
      const verdict = await this.#diagnose(connection, reason, signal);
      if (signal.aborted) return;
      if (verdict === "refused") continue;
      // One strike is not enough: the edge may have come up between the attempt and the probe.
      strikes = verdict === "blocked" ? strikes + 1 : 0;
      if (strikes === 1) continue;
      if (strikes === 2) {
        strikes = 0;
        this.#transport = (this.#transport + 1) % this.#transports.length;
        if (this.#transport > 0) continue;
      }
      this.#state.nextEdge();
      this.#state.report("disconnected");
      await pause(backoff(Math.floor(failures++ / this.#state.edges.length), reason), signal);
    }
    this.#following = null;
    this.#state.changed();
  }

  /** Runs one connection to its end. */
  async #connectOnce(quiet) {
    let since = null;
    const owner = {
      event: (...what) => this.#subscriptions.deliver(...what),
      refused: (...what) => this.#subscriptions.refused(...what),
      connected: () => {
        if (since !== null || connection.signal.aborted) return;
        since = Date.now();
        this.#seekBetter(connection);
        this.#report("connected", connection);
        this.#listener.connected();
      },
    };
    const connection = (this.connection = this.#open(this.#transport, owner, this.#byUrl));
    if (!quiet) this.#report("connecting", connection);
    const reason = await connection.ended;
    if (this.connection === connection) this.connection = null;
    if (reason !== CHANGED) this.#byUrl = connection.proven;
    return { connection, reason, lasted: since === null ? 0 : Date.now() - since };
  }

  /**
   * Why a connection failed: "refused" if the edge refused some channels, which are dealt with here;
   * "blocked" if the edge answers but this transport does not get through; otherwise "down".
   */
  async #diagnose(connection, reason, signal) {
    const { edge, token } = connection;
    const options = { ms: this.#state.timeouts.connect, token, signal };
    const subscriptions = connection.subscriptions.filter((each) => this.#subscriptions.holds(each));
    if (isRefusal(reason) || (connection instanceof FrameConnection && !connection.proven)) {
      const tryPoll = (some) =>
        probe(route(edge, "poll", [...startQuery(some), ["timeout", 0]]), "events", options);
      // An edge refuses a whole URL for one bad channel, so each channel is tried alone.
      const errors = await Promise.all(subscriptions.map((each) => tryPoll([each])));
      let refusals = subscriptions.map((each, at) => [each, errors[at]]).filter(([, e]) => e && isRefusal(e));
      if (!refusals.length && subscriptions.length && errors.every((error) => error === null)) {
        const together = await tryPoll(subscriptions);
        if (together && isRefusal(together)) refusals = [[subscriptions.at(-1), together]]; // one too many
      }
      if (signal.aborted) return "down";
      for (const [subscription, error] of refusals) this.#subscriptions.refused(subscription, error, token);
      if (refusals.length) return "refused";
    }
    if (connection.proven || reason.status || !this.#subscriptions.wanted.length) return "down";
    const error = await probeHistory(edge, this.#subscriptions.wanted[0].channel, options);
    return error === null || isRefusal(error) ? "blocked" : "down";
  }

  /** Tries the better transports now and then, beside `connection`, which goes on delivering meanwhile. */
  async #seekBetter(connection) {
    const current = this.#transport;
    while (current > 0 && !connection.signal.aborted) {
      await pause(this.#state.timeouts.upgrade * (0.75 + Math.random() / 2), connection.signal);
      for (let better = 0; better < current && !connection.signal.aborted; better++) {
        const end = (reason) => trial.end(reason);
        const trial = this.#open(better, { connected: () => end(null), event() {}, refused() {} });
        connection.signal.addEventListener("abort", () => end(CHANGED), { signal: trial.signal });
        if ((await trial.ended) === null && !connection.signal.aborted) {
          this.#transport = better;
          connection.end(CHANGED);
        }
      }
    }
  }
}
