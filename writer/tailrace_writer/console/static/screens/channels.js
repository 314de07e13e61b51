// Searching the channels.

import { call } from "../api.js";
import { h, show } from "../dom.js";
import { NONE, count, plural, timeOf } from "../format.js";
import { Panel, badge, button, channelLink, empty, heading, table, when } from "../parts.js";
import { patternOf, searchBar } from "./searching.js";

const PAGE = 100;
const MOST_REQUESTS = 15; // for one page; each makes Redis work for up to a second
const byName = new Intl.Collator(undefined, { numeric: true });

export function channelsScreen({ search = "" }, leaving) {
  const panel = new Panel("Stored channels");
  let current = null;

  function start(text) {
    current?.abort();
    current = new AbortController();
    const signal = AbortSignal.any([leaving, current.signal]),
      found = new Map();
    let cursor,
      busy = false; // undefined before the first answer, and null after the last

    function more() {
      if (busy) return;
      busy = true;
      const wanted = found.size + PAGE;
      panel.loadOnce(signal, async () => {
        for (let asked = 0; asked < MOST_REQUESTS && cursor !== null && found.size < wanted; asked++) {
          if (cursor) show(panel.body, results());
          const page = await call(
            "GET",
            "channels",
            { match: patternOf(text), limit: wanted - found.size, cursor },
            { signal },
          );
          for (const each of page.channels) found.set(each.channel, each);
          cursor = page.cursor;
        }
        busy = false;
        return results();
      });
    }

    function results() {
      if (!found.size && cursor === null) {
        return text
          ? empty(
              "No channel matches",
              "Case matters. To publish to a new channel, type its whole name and choose Open.",
            )
          : empty(
              "No channels yet",
              "A channel appears with its first message. To publish one, type a name above and choose Open.",
            );
      }
      const rows = [...found.values()].sort((a, b) => byName.compare(a.channel, b.channel)).map(row);
      const words =
        cursor === null
          ? plural(found.size, "channel")
          : `${plural(found.size, "channel")} so far. There may be more, anywhere in the alphabet.`;
      return [
        rows.length > 0 && table(["Channel", "Messages#", "Last entry#"], rows),
        h(
          "div.summary.last",
          { key: "summary" },
          h("span", words),
          cursor !== null && button(busy ? "Searching…" : "Find more", more, "small"),
        ),
      ];
    }

    show(panel.body, h("p.loading", "Searching…"));
    more();
  }

  start(search);
  return [heading("Channels"), searchBar("channels", "Channel", search, start), panel.element];
}

const row = ({ channel, messages, last_id: last }) => [
  channel,
  channelLink(channel),
  messages === null ? badge("Damaged", "bad") : count(messages),
  last ? when(timeOf(last)) : NONE,
];
