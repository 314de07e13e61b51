// Requests that only read: history, counts and presence. They need no connection, and any edge may answer.

import { isRefusal } from "./errors.js";
import { exchange, route } from "./http.js";

const COUNTED_CHANNELS = 100; // the most that an edge counts in one request
const COUNTS_QUERY_CHARS = 7000; // nginx refuses a request line over 8 KiB

/** The answer, which has `field`, of the first edge that gives one or refuses. */
export async function read(state, name, query, field) {
  // "no-cache" lets the browser keep the answer, and revalidate it by its ETag.
  const options = { ms: state.timeouts.silence, signal: state.life.signal, cache: "no-cache" };
  const { edges, edgeIndex: first } = state;
  for (let tried = 1; ; tried++) {
    state.checkOpen();
    const url = route(edges[(first + tried - 1) % edges.length], name, query);
    try {
      await state.tokens.fresh();
      const { tokens } = state;
      // An open channel is readable even while the token callback fails.
      const get = (token) => exchange(url, field, { ...options, token });
      return await (tokens.error ? get(tokens.value) : tokens.use(get));
    } catch (error) {
      state.checkOpen();
      if (isRefusal(error) || tried === edges.length) throw error;
    }
  }
}

export async function readCounts(state, channels) {
  const entries = [];
  for (const query of countQueries(new Set(channels))) {
    const { counts } = await read(state, "counts", query, "counts");
    entries.push(...Object.entries(counts));
  }
  return Object.fromEntries(entries);
}

function countQueries(channels) {
  const queries = [];
  let room = 0;
  for (const channel of channels) {
    const size = `&${new URLSearchParams({ channel })}`.length;
    if (size > room || queries.at(-1).length === COUNTED_CHANNELS) {
      queries.push([]);
      room = COUNTS_QUERY_CHARS;
    }
    queries.at(-1).push(["channel", channel]);
    room -= size;
  }
  return queries;
}
