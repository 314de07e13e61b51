// The WebSocket transport. Only it can post, and change its channels or token without reconnecting.

import { CHANGED, Connection } from "./connection.js";
import { blamesToken, fault, isTemporary, problem } from "./errors.js";
import { route, startQuery } from "./http.js";
import { pause } from "./timers.js";

const SOCKET_POST_CHARS = 16 * 1024; // too large a frame closes the socket; too large a POST fails alone
const URL_CHANNELS = 3; // an edge queues a URL with more, and proxies limit its length

export class SocketConnection extends Connection {
  /** Whether the first channels may go in the URL, which saves a round trip. Set it before `start()`. */
  byUrl = false;
  #socket;
  #ref = 0;
  #replies = new Map();
  #posting = new Set(); // for each unanswered post or signal, the function that takes its reply
  #asked = new Set();
  #offered = null; // the token last sent; `this.token` is the one last accepted
  #tokenRefusal = null;
  #wanted;

  constructor(...options) {
    super(...options);
    this.#wanted = [this.subscriptions, this.token];
    // A subscription joins on its `ok`, so that it gets no event meant for an earlier one to its channel.
    this.subscriptions = [];
    this.token = null;
  }

  async run() {
    const socket = (this.#socket = new WebSocket(this.#url().replace(/^http/, "ws")));
    this.signal.addEventListener("abort", () => socket.close());
    socket.onopen = () => this.update(...this.#wanted);
    socket.onmessage = ({ data }) => this.#received(JSON.parse(data));
    socket.onclose = ({ code, reason }) => {
      if (code === 1012 || code === 1013) this.proven = true; // only an edge sends these codes
      this.end(fault("unreachable", `the WebSocket closed with ${code} ${reason}`.trim()));
    };
  }

  update(subscriptions, token) {
    this.#wanted = [subscriptions, token];
    if (this.#socket?.readyState !== WebSocket.OPEN) return;
    if (token === null && this.#offered !== null) return this.end(CHANGED);
    for (const each of this.#asked) {
      if (subscriptions.includes(each)) continue;
      this.#forget(each);
      this.#send({ op: "unsubscribe", channel: each.channel });
    }
    if (token !== this.#offered) {
      this.#offered = token;
      this.#send({ op: "token", token }, (reply) => {
        this.#tokenRefusal = reply.type === "ok" ? null : problem(reply);
        if (reply.type === "ok") this.token = token;
        else if (isTemporary(this.#tokenRefusal)) this.end(fault("unreachable", reply.detail));
      });
    }
    for (const each of subscriptions) if (!this.#asked.has(each)) this.#subscribe(each, token);
  }

  /** Whether a post sent here is sure to be made under `token`. */
  carries({ json = "" }, token) {
    return token === this.token && token === this.#offered && json.length <= SOCKET_POST_CHARS;
  }

  async post({ op, channel, target, json, event, key }, ms, signal) {
    let ref, settle;
    const reply = await new Promise((resolve) => {
      this.#posting.add((settle = resolve));
      ref = this.#send({ op, channel, target, data: json && JSON.parse(json), event, key }, resolve);
      pause(ms, signal).then(() => resolve(null));
    });
    this.#posting.delete(settle);
    this.#replies.delete(ref);
    if (reply === null) throw fault("unreachable", "the post was not acknowledged");
    if (reply.type === "error") throw problem(reply);
    return reply;
  }

  /** A token never goes in the URL, since proxies log it. So with a token, the channels follow by command. */
  #url() {
    const [subscriptions, token] = this.#wanted;
    const lasts = new Set(subscriptions.filter((each) => each.position === null).map((each) => each.last));
    const fits = subscriptions.length <= URL_CHANNELS && lasts.size <= 1;
    if (!this.byUrl || token !== null || !fits) return `${this.edge}/v1/ws`;
    this.subscriptions = [...subscriptions];
    this.#asked = new Set(subscriptions);
    return route(this.edge, "ws", startQuery(subscriptions));
  }

  #subscribe(subscription, token) {
    const { channel, position, last } = subscription;
    this.#asked.add(subscription);
    this.#send(
      { op: "subscribe", channel, ...(position === null ? { last } : { after: position }) },
      (reply) => {
        if (!this.#asked.has(subscription)) return;
        if (reply.type === "ok") return this.subscriptions.push(subscription);
        const error = problem(reply);
        if (isTemporary(error)) return this.end(fault("unreachable", error.detail));
        this.#forget(subscription);
        // If the edge refused the token itself, that refusal names the real cause.
        this.owner.refused(subscription, (blamesToken(error) && this.#tokenRefusal) || error, token);
      },
    );
  }

  #forget(subscription) {
    this.#asked.delete(subscription);
    this.subscriptions = this.subscriptions.filter((each) => each !== subscription);
  }

  #send(command, onReply) {
    const ref = ++this.#ref;
    if (onReply) this.#replies.set(ref, onReply);
    this.#socket.send(JSON.stringify({ ref, ...command }));
    return ref;
  }

  #received(event) {
    if (this.signal.aborted) return;
    this.heard();
    if (event.type === "error" && event.ref === null) {
      // The edge could not parse a command. If that may be any of several, none has a verdict.
      for (const settle of this.#posting) settle(this.#posting.size === 1 ? event : null);
      return;
    }
    if (event.type === "ok" || event.type === "error") {
      const onReply = this.#replies.get(event.ref);
      this.#replies.delete(event.ref);
      return onReply?.(event);
    }
    if (event.type === "subscribed") this.owner.connected();
    this.dispatch(event);
    if (event.type === "unsubscribed") {
      this.#forget(this.subscriptions.find((each) => each.channel === event.channel));
    }
  }
}
