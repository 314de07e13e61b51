// What every transport's connection has in common. A connection never retries: it ends, and says why.

import { fault } from "./errors.js";
import { readJson, request, route, startQuery } from "./http.js";

/** The reason for ending a connection that did not fail, as when its channels or its token change. */
export const CHANGED = fault("changed", "the connection is healthy, but has to be replaced");

/** A subclass adds `run()`, which connects and dispatches events until the connection ends. */
export class Connection {
  /** Whether anything has come through, which shows that the network lets this transport pass. */
  proven = false;
  #stop = new AbortController();
  #watchdog;
  #resolve;

  /** `owner` has `connected()`, `event(subscription, event, token)`, `refused(subscription, error, token)`. */
  constructor(edge, subscriptions, token, timeouts, owner) {
    Object.assign(this, { edge, subscriptions, token, timeouts, owner });
    this.signal = this.#stop.signal;
    /** Resolves with the reason why the connection ended. */
    this.ended = new Promise((resolve) => (this.#resolve = resolve));
  }

  start() {
    this.expect(this.timeouts.connect);
    this.run().catch((error) => this.end(error));
    return this;
  }

  end(reason) {
    clearTimeout(this.#watchdog);
    this.#resolve(reason);
    this.#stop.abort();
  }

  /** Ends the connection unless the edge is heard from within `ms`. */
  expect(ms) {
    clearTimeout(this.#watchdog);
    if (this.signal.aborted) return;
    this.#watchdog = setTimeout(() => this.end(fault("unreachable", `nothing came for ${ms} ms`)), ms);
  }

  heard() {
    this.proven = true;
    this.expect(this.timeouts.silence);
  }

  dispatch(event) {
    if (this.signal.aborted) return;
    const subscription = this.subscriptions.find((each) => each.channel === event.channel);
    if (subscription) this.owner.event(subscription, event, this.token);
  }

  /** A URL cannot be edited, so a change of channels or token takes a new connection. */
  update(subscriptions, token) {
    const held = this.subscriptions;
    const same = subscriptions.length === held.length && subscriptions.every((each) => held.includes(each));
    if (!same || token !== this.token) this.end(CHANGED);
  }

  get(name, pairs, headers) {
    return request(route(this.edge, name, pairs), { signal: this.signal, token: this.token, headers });
  }

  async poll(pairs, seconds) {
    const response = await this.get("poll", [...pairs, ["timeout", seconds]]);
    this.expect(this.timeouts.silence); // a backlog may take longer than connecting is allowed to
    const { events, cursor } = await readJson(response, "events");
    for (const event of events) this.dispatch(event);
    return cursor;
  }

  /** Gives a position to each subscription that lacks one, except those whose `last` is the given one. */
  async locate(last) {
    const lost = this.subscriptions.filter((each) => each.position === null && each.last !== last);
    for (const count of new Set(lost.map((each) => each.last))) {
      await this.poll(startQuery(lost.filter((each) => each.last === count)), 0);
      this.expect(this.timeouts.connect);
    }
  }

  /** The query for a stream. A URL holds only one `last`, so subscriptions with another are located first. */
  async streamQuery() {
    await this.locate(this.subscriptions.find((each) => each.position === null)?.last);
    return startQuery(this.subscriptions);
  }
}
