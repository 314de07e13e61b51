export type Transport = "ws" | "sse" | "poll" | "iframe";

/** A JWT, or null for a visitor who has none. */
export type Token = string | null | undefined;

export interface Options {
  /** An edge, or several to try in turn. By default, the edge that served this module. */
  url?: string | string[];
  /** A function is called again before its token expires, and when an edge refuses it. */
  token?: Token | (() => Token | Promise<Token>);
  /** In order of preference. By default `["ws", "sse", "poll"]`. */
  transports?: Transport[];
  /** Milliseconds for a transport to bring its first event. By default 5,000. */
  connectTimeout?: number;
  /** Milliseconds of silence that mean a dead connection; more than the edge's heartbeat. By default 35,000. */
  silenceTimeout?: number;
  /** About how many milliseconds pass between tries of a better transport. By default 60,000. */
  upgradeInterval?: number;
  /** Milliseconds that a post may be stuck while an edge answers, before it fails. By default 55,000. */
  postTimeout?: number;
}

export interface Message<Data = unknown> {
  type: "message";
  channel: string;
  id: string;
  data: Data;
  /** Set when `data` is the base64 of a binary body. */
  encoding?: "base64";
  event?: string;
  sender?: string;
  info?: unknown;
  /** The ID of the edit that gave it this `data`. */
  edited?: string;
  /** The publisher's Content-Type, on a site that has Nchan locations. */
  content_type?: string;
  /** In place of `event`, a reserved name that a location's publisher gave. */
  event_type?: string;
  /** A push stream publisher's Event-Id. */
  event_id?: string;
}

/** Messages are, or may be, missing at this place. */
export interface Gap {
  type: "gap";
  channel: string;
  id: string;
  reason: "trimmed" | "reset" | (string & {});
  missed: number | null;
}

/** A message has a new body. Its `sender`, `info` and `event` stay. */
export interface Edited<Data = unknown> {
  type: "edited";
  channel: string;
  id: string;
  /** The ID of the message. */
  target: string;
  data: Data;
  /** Set when `data` is the base64 of a binary body. */
  encoding?: "base64";
}

export interface Retracted {
  type: "retracted";
  channel: string;
  id: string;
  /** The ID of the message that was removed. */
  target: string;
}

/** The channel's history was erased. The subscription goes on. */
export interface Deleted {
  type: "deleted";
  channel: string;
  id: string;
}

export interface Member {
  sender: string;
  info?: unknown;
}

/** Who is subscribed to a channel, on all edges. */
export interface Presence {
  channel: string;
  /** Distinct senders, plus the connections that have none. */
  count: number;
  /** Up to 100, earliest first. Absent unless the rule says `"members"` and the token covers the channel. */
  members?: Member[];
}

/** It is not stored, and may be lost. */
export interface Signal {
  type: "signal";
  channel: string;
  event: string;
  data: unknown;
  /** Set when `data` is the base64 of a binary body. */
  encoding?: "base64";
  sender?: string;
  info?: unknown;
}

export interface SubscribeOptions<Data = unknown> {
  /** Start after this ID or history cursor; `"0"` for all that is retained. */
  after?: string | 0 | null;
  /** Without `after`, start with this many of the newest messages. */
  last?: number;
  onMessage?: (message: Message<Data>) => void;
  onEdited?: (event: Edited<Data>) => void;
  onRetracted?: (event: Retracted) => void;
  onDeleted?: (event: Deleted) => void;
  onGap?: (gap: Gap) => void;
  /** Gets the whole state each time: soon after each connect, and then at most once a second. */
  onPresence?: (presence: Presence & { type: "presence" }) => void;
  /** Gets the signals of other clients, which include the same user's other tabs. */
  onSignal?: (signal: Signal) => void;
  /** The channel was refused, and this subscription is over. */
  onError?: (error: TailraceError) => void;
}

export interface Subscription {
  unsubscribe(): void;
}

export interface HistoryPage<Data = unknown> {
  /** Oldest first. */
  messages: Message<Data>[];
  /** Subscribing after it neither misses nor repeats a message. */
  cursor: string;
  more: boolean;
  gap?: Gap;
}

export interface Stored {
  channel: string;
  id: string;
  held?: undefined;
}

export interface StoredEdit extends Stored {
  /** The message's ID; `id` is the edit's own. */
  target: string;
}

/** The filter answered 202, and nothing was stored. If yours does, call `publish<Stored | Held>(…)`. */
export interface Held {
  channel: string;
  id?: undefined;
  held: true;
}

export interface Status {
  readonly state: "connecting" | "connected" | "disconnected" | "closed";
  /** Null unless connecting or connected, like `url`. */
  readonly transport: Transport | null;
  readonly url: string | null;
}

export class TailraceError extends Error {
  private constructor();
  /** Stable, such as `"rate_limited"`, `"rejected"`, `"banned"` or `"locked"`. */
  readonly code: string;
  /** The cause, for a person. */
  readonly detail: string;
  /** The HTTP status, or null if the error did not come from an edge. */
  readonly status: number | null;
  /** Seconds to wait before trying again, where the edge said. */
  readonly retryAfter: number | null;
  /** From `publish`, `edit` or `retract`: a try got no verdict, so it may have taken effect after all. */
  readonly mayBeStored: boolean;
}

export class Tailrace {
  constructor(options?: Options);
  /** Each message comes once and in order, or `onGap` is called in its place. One subscription a channel. */
  subscribe<Data = unknown>(channel: string, options?: SubscribeOptions<Data>): Subscription;
  /** Posts a JSON value. Posts keep their order, wait while disconnected, and are resent under one key. */
  publish<Outcome extends Stored | Held = Stored>(
    channel: string,
    data: unknown,
    options?: { event?: string; key?: string },
  ): Promise<NoInfer<Outcome>>;
  /** Replaces the body of the user's own message. It waits its turn among the posts, and is resent like one. */
  edit<Outcome extends StoredEdit | Held = StoredEdit>(
    channel: string,
    id: string,
    data: unknown,
    options?: { key?: string },
  ): Promise<NoInfer<Outcome>>;
  /** Removes the user's own message, or anyone's with a moderator's token. It waits its turn too. */
  retract(channel: string, id: string): Promise<void>;
  /**
   * Sends a signal at once, or drops it. Resolves with false if no edge took it, as when offline or over the
   * rule's `signal_rate`. Rejects if it is not allowed.
   */
  signal(channel: string, event: string, data?: unknown): Promise<boolean>;
  /** Asks without subscribing. Rejects with the code `"not_found"` if the rule has no `presence`. */
  presence(channel: string): Promise<Presence>;
  history<Data = unknown>(
    channel: string,
    options?: { before?: string; after?: string | 0; limit?: number },
  ): Promise<HistoryPage<Data>>;
  /** Rejects with the code `"not_found"` if the message is gone. */
  message<Data = unknown>(channel: string, id: string): Promise<Message<Data>>;
  /** How many messages each channel holds. It takes any number of channels, and asks for 100 at a time. */
  counts(channels: readonly string[]): Promise<Record<string, number>>;
  /**
   * Call this when the user logs in or out. The old token is dropped at once, and a function is called anew.
   * A waiting post of another `sub` rejects with the code `"sender_changed"`.
   */
  setToken(token: Options["token"]): void;
  /** Calls `listener` now and on each change. Returns a function that stops that. */
  onState(listener: (status: Status) => void): () => void;
  /** Goes offline until `connect()`, keeping positions and unsent posts. */
  disconnect(): void;
  /** Undoes `disconnect()`, or cuts short the pause before a retry. */
  connect(): void;
  /** Ends everything for good. Unacknowledged posts reject with the code `"closed"`. */
  close(): void;
}
