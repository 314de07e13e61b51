// A client's subscriptions. They outlive connections, and each holds the position to resume from.

import { blamesToken, notify, problem } from "./errors.js";
import { membersAfter, wholePresence } from "./presence.js";

const HANDLERS = new Map([
  ["message", "onMessage"],
  ["edited", "onEdited"],
  ["retracted", "onRetracted"],
  ["deleted", "onDeleted"],
  ["gap", "onGap"],
  ["presence", "onPresence"],
  ["signal", "onSignal"],
]);

/** The error that an `unsubscribed` event stands for. */
function ending(code) {
  if (code === "token_expired") return problem({ code, detail: "the token has expired", status: 401 });
  if (code === "token_revoked") return problem({ code, detail: "the token was revoked", status: 401 });
  const status = code === "unauthorized" ? 401 : 403;
  return problem({ code, detail: `the edge ended the subscription: ${code}`, status });
}

export class Subscriptions {
  #state;
  #signals;
  #byChannel = new Map();

  constructor(state, signals) {
    this.#state = state;
    this.#signals = signals;
  }

  get size() {
    return this.#byChannel.size;
  }

  /** Those that a connection should carry now. */
  get wanted() {
    return [...this.#byChannel.values()].filter((each) => !each.waiting);
  }

  has(channel) {
    return this.#byChannel.has(channel);
  }

  holds(subscription) {
    return this.#byChannel.get(subscription.channel) === subscription;
  }

  add(channel, position, last, handlers) {
    // `waiting` is true while it needs a new token, and `refusals` counts the tokens that have not helped.
    const subscription = { channel, position, last, handlers, waiting: false, refusals: 0 };
    this.#byChannel.set(channel, subscription);
    this.#state.changed();
    return subscription;
  }

  remove(subscription) {
    if (!this.holds(subscription)) return;
    this.#byChannel.delete(subscription.channel);
    this.#state.changed();
  }

  clear() {
    this.#byChannel.clear();
  }

  /** A new token has come, so those that waited for one are tried again. */
  stopWaiting() {
    for (const each of this.#byChannel.values()) each.waiting = false;
  }

  forgetRefusals() {
    for (const each of this.#byChannel.values()) Object.assign(each, { waiting: false, refusals: 0 });
  }

  deliver(subscription, event, token) {
    if (!this.holds(subscription)) return;
    if (event.type === "unsubscribed") return this.refused(subscription, ending(event.code), token);
    if (event.type === "subscribed" && !subscription.waiting) subscription.refusals = 0;
    if (event.type === "signal" && this.#signals.isEcho(event)) return;
    if (event.type === "presence") {
      subscription.members = membersAfter(subscription.members, event);
      event = wholePresence(event, subscription.members);
    }
    subscription.position = event.id ?? subscription.position;
    const handler = subscription.handlers[HANDLERS.get(event.type)];
    if (event.type === "gap" && !handler) console.warn("Tailrace: messages are missing", event);
    notify(handler, event);
  }

  /** Waits for a new token if that may help, and otherwise ends this one subscription. */
  refused(subscription, error, token) {
    if (!this.holds(subscription) || subscription.waiting) return;
    const tokens = this.#state.tokens;
    const outdated = blamesToken(error) && token !== tokens.value;
    if (outdated && subscription.refusals++ < 3) return this.#state.changed();
    if (blamesToken(error) && tokens.renewable) {
      // A token may expire on its way to the edge, so expiry gets a second try.
      if (tokens.error || subscription.refusals++ < (error.code === "token_expired" ? 2 : 1)) {
        subscription.waiting = true;
        if (!tokens.error) tokens.renew(error);
        return this.#state.changed();
      }
    }
    this.remove(subscription);
    const log = () => console.error(`Tailrace: ${subscription.channel}: ${error.detail}`);
    notify(subscription.handlers.onError ?? log, error);
  }
}
