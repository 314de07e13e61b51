// Tailrace for browsers. This is the public API, which client.d.ts describes.
//
// An edge serves this file and its modules joined into one (bundle.py). So every import has the form below,
// and no two modules have a top-level name in common.

import { checkId, checkKey, checkName, checkedTimeout, edgeUrls, jsonOf } from "./modules/checks.js";
import { CHANGED } from "./modules/connection.js";
import { Connector, TRANSPORTS } from "./modules/connector.js";
import { TailraceError, fault } from "./modules/errors.js";
import { PostQueue, randomKey } from "./modules/posts.js";
import { read, readCounts } from "./modules/reads.js";
import { Signals } from "./modules/signals.js";
import { ClientState } from "./modules/state.js";
import { Subscriptions } from "./modules/subscriptions.js";
import { TIMER_MOST_MS } from "./modules/timers.js";
import { Tokens } from "./modules/tokens.js";

export { TailraceError };

export class Tailrace {
  #state;
  #subscriptions;
  #connector;
  #posts;
  #signals;
  #renewal; // the timer that renews the token
  #changing = false;

  constructor({
    url,
    token,
    transports = ["ws", "sse", "poll"],
    connectTimeout = 5_000,
    silenceTimeout = 35_000,
    upgradeInterval = 60_000,
    postTimeout = 55_000,
  } = {}) {
    if (
      !Array.isArray(transports) ||
      !transports.length ||
      !transports.every((each) => Object.hasOwn(TRANSPORTS, each))
    ) {
      throw new TypeError(`transports must be a list of some of ${Object.keys(TRANSPORTS).join(", ")}`);
    }
    const edges = edgeUrls(url);
    const timeouts = {
      connect: checkedTimeout("connectTimeout", connectTimeout),
      silence: checkedTimeout("silenceTimeout", silenceTimeout),
      upgrade: checkedTimeout("upgradeInterval", upgradeInterval),
      post: checkedTimeout("postTimeout", postTimeout),
    };
    this.#state = new ClientState(edges, timeouts, () => this.#changed());
    this.#signals = new Signals(this.#state);
    this.#subscriptions = new Subscriptions(this.#state, this.#signals);
    this.#connector = new Connector(this.#state, this.#subscriptions, [...transports], {
      connected: () => this.#posts.flush(),
      lost: () => this.#posts.abortAttempt(),
    });
    this.#posts = new PostQueue(this.#state, this.#subscriptions, this.#connector);
    this.#useTokens(token);
    const { signal } = this.#state.life;
    // Retries go on while the browser says that it is offline, because it can be wrong.
    const offline = () => this.#connector.connection?.end(fault("unreachable", "offline"));
    globalThis.addEventListener?.("offline", offline, { signal });
    globalThis.addEventListener?.("online", () => this.#startOver(), { signal });
  }

  subscribe(channel, { after, last = 0, ...handlers } = {}) {
    this.#state.checkOpen();
    checkName(channel, "channel");
    if (this.#subscriptions.has(channel)) {
      throw fault("already_subscribed", `this client already has ${JSON.stringify(channel)}`);
    }
    if (!Number.isSafeInteger(last) || last < 0) throw fault("bad_parameter", "last must be a whole number");
    const subscription = this.#subscriptions.add(channel, String(after ?? "") || null, last, handlers);
    return { unsubscribe: () => this.#subscriptions.remove(subscription) };
  }

  async publish(channel, data, { event, key = randomKey() } = {}) {
    this.#state.checkOpen();
    checkName(channel, "channel");
    if (event != null) checkName(event, "event");
    checkKey(key);
    return this.#posts.add({ op: "publish", channel, json: jsonOf(data), event: event ?? undefined, key });
  }

  async edit(channel, id, data, { key = randomKey() } = {}) {
    this.#state.checkOpen();
    checkName(channel, "channel");
    checkId(id);
    checkKey(key);
    return this.#posts.add({ op: "edit", channel, target: id, json: jsonOf(data), key });
  }

  async retract(channel, id) {
    this.#state.checkOpen();
    checkName(channel, "channel");
    checkId(id);
    await this.#posts.add({ op: "retract", channel, target: id });
  }

  async signal(channel, event, data = null) {
    this.#state.checkOpen();
    checkName(channel, "channel");
    checkName(event, "event");
    return this.#signals.send({ channel, event, json: jsonOf(data) }, this.#connector);
  }

  setToken(token) {
    this.#state.checkOpen();
    this.#useTokens(token);
    this.#subscriptions.forgetRefusals();
    // A socket keeps its old token if the new one is refused, so the old user's connection has to end.
    this.#connector.connection?.end(CHANGED);
    this.#changed();
  }

  async history(channel, { before, after, limit } = {}) {
    checkName(channel, "channel");
    return read(this.#state, "history", Object.entries({ channel, before, after, limit }), "messages");
  }

  async message(channel, id) {
    checkName(channel, "channel");
    checkId(id);
    const { messages } = await read(this.#state, "history", Object.entries({ channel, id }), "messages");
    // An edge of an earlier release ignores `id`, and answers with the newest page.
    const message = messages.find((each) => each.id === id);
    if (!message) throw fault("unreachable", "this edge is too old to read a message by its ID");
    return message;
  }

  async counts(channels) {
    this.#state.checkOpen();
    if (!Array.isArray(channels)) throw fault("bad_channel", "channels must be a list of names");
    for (const channel of channels) checkName(channel, "channel");
    return readCounts(this.#state, channels);
  }

  async presence(channel) {
    checkName(channel, "channel");
    return read(this.#state, "presence", [["channel", channel]], "count");
  }

  onState(listener) {
    return this.#state.listen(listener);
  }

  disconnect() {
    if (this.#state.life.signal.aborted) return;
    this.#state.paused = true;
    this.#stop();
    this.#state.report("disconnected");
  }

  connect() {
    this.#state.checkOpen();
    this.#state.paused = false;
    if (!this.#state.connected) this.#startOver();
  }

  close() {
    this.#state.paused = true;
    this.#state.life.abort();
    this.#stop();
    this.#subscriptions.clear();
    this.#posts.rejectAll(fault("closed", "the client was closed"));
    this.#state.reportClosed();
  }

  #useTokens(source) {
    const earlier = this.#state.tokens;
    this.#state.tokens = new Tokens(source, this.#state.timeouts.silence, () => this.#tokenAnswered());
    earlier?.retire();
  }

  #tokenAnswered() {
    if (!this.#state.tokens.error) this.#subscriptions.stopWaiting();
    this.#changed();
  }

  /** Brings the connection up to date, once for all the changes that are made together. */
  #changed() {
    if (this.#changing) return;
    this.#changing = true;
    queueMicrotask(() => {
      this.#changing = false;
      if (this.#state.paused) return;
      clearTimeout(this.#renewal);
      const untilDue = this.#state.tokens.dueAt - Date.now();
      if (this.#subscriptions.size && untilDue < TIMER_MOST_MS) {
        this.#renewal = setTimeout(() => this.#state.tokens.renew(), untilDue);
      }
      this.#connector.update();
      this.#posts.flush();
    });
  }

  #stop() {
    this.#connector.stop();
    this.#posts.stop();
    clearTimeout(this.#renewal);
  }

  /** The browser may be on another network now, so start again from the best transport, with no backoff. */
  #startOver() {
    this.#stop();
    this.#connector.preferBestTransport();
    if (this.#state.tokens.error) this.#state.tokens.dueAt = 0;
    this.#changed();
  }
}
