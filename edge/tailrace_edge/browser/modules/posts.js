// A client's posts: queued, sent in order, and resent under the same key until they are stored or time out.
// Edits and retractions are posts here too, so that none overtakes another.

import { TailraceError, fault, isRefusal } from "./errors.js";
import { exchange, probeHistory, route } from "./http.js";
import { backoff, pause, stopwatch } from "./timers.js";
import { senderOf } from "./tokens.js";
import { SocketConnection } from "./websocket.js";

const WAITING_POSTS = 1000;
const RESENDING_SHARE = 2 / 3; // of postTimeout; the rest is for the last try, and for the posts behind
// By a post's `op`: its method, its route, and a field that the edge's answer has.
const POST_ROUTES = {
  publish: ["POST", "publish", "channel"],
  edit: ["PUT", "history", "channel"],
  retract: ["DELETE", "history", null],
};

/** An idempotency key. Pages on plain HTTP have no `crypto.randomUUID`. */
export function randomKey() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Whether a resend is pointless. A post that always causes a 500 must not hold up the others. */
function isFinal(error, post) {
  if (["token_unavailable", "sender_changed", "timed_out"].includes(error.code)) return true;
  return isRefusal(error) || error.status === 507 || (error.status === 500 && post.failures >= 3);
}

/** What the application is told, whichever way the post went. */
function receipt({ channel, target }, { id, held }) {
  return held ? { channel, held } : { channel, id, ...(target && { target }) };
}

function fail(post, error) {
  const { code = "internal", detail = error.message, status, retryAfter } = error;
  post.reject(new TailraceError({ code, detail, status, retryAfter, mayBeStored: post.inDoubtFor !== null }));
}

export class PostQueue {
  #state;
  #subscriptions;
  #connector;
  #posts = [];
  #flushing = false;
  #attempt = null; // an AbortController, while a post is on its way or waits to be resent
  #heldFor = null; // a stopwatch, while posts wait for a connection
  #fallbackTimer = null; // for trying without a connection

  constructor(state, subscriptions, connector) {
    this.#state = state;
    this.#subscriptions = subscriptions;
    this.#connector = connector;
  }

  /** Resolves once the post is stored or held. `command` has `op` and `channel`, and what that `op` takes. */
  add(command) {
    if (this.#posts.length >= WAITING_POSTS) throw fault("queue_full", `${WAITING_POSTS} posts are waiting`);
    return new Promise((resolve, reject) => {
      const post = { ...command, resolve, reject, failures: 0 };
      post.stuckSince = performance.now();
      post.inDoubtFor = null; // a stopwatch, from the first try that may have stored the post
      post.signed = this.#sign(post);
      this.#posts.push(post);
      this.flush();
    });
  }

  /** Gives up the try or the backoff that is under way. The post stays in the queue. */
  abortAttempt() {
    this.#attempt?.abort();
  }

  stop() {
    this.abortAttempt();
    clearTimeout(this.#fallbackTimer);
    this.#fallbackTimer = null;
  }

  rejectAll(error) {
    for (const post of this.#posts.splice(0)) fail(post, error);
  }

  /** Notes the sender at once, because another user may have logged in by the time the post is sent. */
  async #sign(post) {
    const tokens = (post.tokens = this.#state.tokens);
    post.sender = tokens.sender;
    await tokens.identify();
    if (tokens === this.#state.tokens) post.sender ??= tokens.sender;
  }

  /** Sends the waiting posts one at a time, so that no post overtakes one that has to be resent. */
  async flush(withoutConnection = false) {
    const state = this.#state;
    const mayPost = () =>
      !state.paused && (withoutConnection || state.connected || !this.#subscriptions.wanted.length);
    if (this.#flushing) return;
    this.#flushing = true;
    if (mayPost()) {
      if (!withoutConnection) this.#excuse(this.#heldFor?.() ?? 0);
      clearTimeout(this.#fallbackTimer);
      this.#heldFor = this.#fallbackTimer = null;
    }
    while (this.#posts.length && mayPost()) {
      const [post] = this.#posts;
      const { signal } = (this.#attempt = new AbortController());
      const elapsed = stopwatch();
      const left = (share) => post.stuckSince + share * this.#state.timeouts.post - performance.now();
      try {
        if (left(1) <= 0) throw fault("timed_out", "the post was not stored in time");
        await post.signed;
        post.resolve(await this.#state.tokens.use((token) => this.#send(post, token, left(1), signal)));
        this.#posts.shift();
        this.#excuse(elapsed());
      } catch (error) {
        const final = isFinal(error, post);
        if (final && error.status) this.#excuse(elapsed());
        if (!final && !(await this.#edgeAnswers(error, post, signal))) {
          // No edge answers, so the timeout starts again. A try that was only aborted excuses just itself.
          this.#excuse(signal.aborted ? elapsed() : Infinity);
          withoutConnection = false;
        }
        if (final || left(RESENDING_SHARE) <= 0) {
          fail(post, error);
          this.#posts.shift();
        } else {
          if (!this.#connector.active) this.#state.nextEdge();
          await pause(Math.min(backoff(post.failures++, error), left(RESENDING_SHARE)), signal);
        }
      }
      this.#attempt.abort(); // clears its timers
      this.#attempt = null;
    }
    this.#flushing = false;
    if (!this.#posts.length) return;
    this.#heldFor ??= stopwatch();
    if (state.paused) return;
    this.#fallbackTimer ??= setTimeout(() => this.#postWithoutConnection(), state.timeouts.connect);
  }

  /** Posts wait for the subscriptions' connection, but go by HTTP if it stays down while an edge answers. */
  async #postWithoutConnection() {
    const [post] = this.#posts;
    const answers = post && (await this.#edgeAnswers({}, post, this.#state.life.signal));
    this.#fallbackTimer = null;
    if (!answers) this.#excuse(Infinity);
    this.flush(answers);
  }

  /** Gives every post `ms` more: postTimeout leaves out outages, and tries that were accepted or refused. */
  #excuse(ms) {
    const now = performance.now();
    for (const post of this.#posts) post.stuckSince = Math.min(now, post.stuckSince + ms);
  }

  /** Whether an edge is up although a post got no answer, as when a proxy refuses it with no CORS header. */
  async #edgeAnswers(error, { channel }, signal) {
    if (error.status || this.#state.connected) return true;
    const { edge, tokens, timeouts } = this.#state;
    const failure = await probeHistory(edge, channel, { ms: timeouts.connect, token: tokens.value, signal });
    return failure === null || failure.status !== null;
  }

  async #send(post, token, msLeft, signal) {
    // If the callback failed when the post was made, its next answer names the sender.
    if (post.sender === undefined && post.tokens === this.#state.tokens) post.sender = senderOf(token);
    if (post.sender !== senderOf(token)) {
      throw fault("sender_changed", "the user changed while the post waited");
    }
    if (signal.aborted) throw fault("unreachable", "the connection was lost");
    const earlier = post.inDoubtFor;
    post.inDoubtFor ??= stopwatch();
    try {
      const ms = Math.min(msLeft, this.#state.timeouts.silence);
      return receipt(post, await this.#transmit(post, earlier?.(), token, ms, signal));
    } catch (error) {
      // The try whose answer was lost may be what removed the message.
      if (post.op === "retract" && earlier && error.code === "not_found") return null;
      if (isRefusal(error) || error.status === 507) post.inDoubtFor = earlier;
      throw error;
    }
  }

  /** A resend states its `age`, so that an edge can refuse it if its key may have been forgotten. */
  #transmit(post, age, token, ms, signal) {
    const connection = this.#connector.connection;
    // After a failure, use HTTP: the socket may be what is wrong.
    const bySocket = connection instanceof SocketConnection && connection.proven && !post.failures;
    if (bySocket && connection.carries(post, token)) return connection.post(post, ms, signal);
    const [method, name, field] = POST_ROUTES[post.op];
    const url = route(this.#state.edge, name, [
      ["channel", post.channel],
      ["id", post.target],
      ["event", post.event],
      ["age", post.key && age !== undefined ? (age / 1000).toFixed(3) : null],
    ]);
    const headers = post.key && { "Content-Type": "application/json", "Idempotency-Key": post.key };
    return exchange(url, field, { method, body: post.json, headers, token, signal, ms });
  }
}
