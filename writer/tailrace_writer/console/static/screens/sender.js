// One sender: where they are connected, their ban, and their messages.

import { call, eachLine, nullIfAbsent } from "../api.js";
import { h, show } from "../dom.js";
import { count, plural, timeOf } from "../format.js";
import { field, input, select, toolbar, valuesOf } from "../forms.js";
import { messageItem } from "../messages.js";
import { ban, banEnd, channelsIn, lift, removeAll, revoke } from "../moderating.js";
import { Panel, badge, button, channelLink, empty, heading, name, toast } from "../parts.js";

const MOST_SHOWN = 100;
const PERIODS = new Map([
  ["1h", "the last hour"],
  ["1d", "the last day"],
  ["7d", "the last 7 days"],
  ["30d", "the last 30 days"],
  ["", "any time"],
]);

export function senderScreen({ name: sender }, signal) {
  const standing = new Panel("Ban"),
    connections = new Panel("Connections");

  const refreshBan = standing.follow(signal, 5000, async () => {
    const known = await call("GET", "bans", { sender }, { signal }).catch(nullIfAbsent);
    const change = button(
      known ? "Change the ban" : "Ban",
      () => ban(sender, known, refreshBan),
      known ? "" : "danger",
    );
    return h(
      "div.padded",
      h(
        "p",
        known
          ? [badge("Banned", "bad"), " in ", channelsIn(known.match), `, ${banEnd(known)}.`]
          : badge("Not banned", "good"),
      ),
      h("div.actions", change, known && button("Lift the ban", () => lift(known, refreshBan))),
      known?.reason && h("p.quote", h("bdi.prose", known.reason)),
    );
  });

  const refreshConnections = connections.follow(signal, 5000, async () => {
    const found = await call("GET", "senders", { sender }, { signal });
    return h(
      "div.padded",
      found.incomplete &&
        h("p.notice.warn", { key: "incomplete" }, `There may be more: ${found.incomplete}.`),
      h("p", found.connections ? `${plural(found.connections, "connection")}.` : "Not connected."),
      h(
        "div.actions",
        button("Revoke tokens", () => revoke(sender, refreshConnections), "danger"),
      ),
      found.channels.length > 0 &&
        h(
          "ul.chips",
          { "aria-label": "Subscribed channels" },
          found.channels.map((channel) => h("li", { key: channel }, channelLink(channel))),
        ),
    );
  });

  return [
    heading(name(sender), "Sender"),
    h("div.split", h("div.side", standing.element, connections.element), messagesPanel(sender, signal)),
  ];
}

/** A search reads every channel in its scope, so none starts unasked. */
function messagesPanel(sender, leaving) {
  const panel = new Panel("Messages");
  const idle = () =>
    empty(
      "Find what they have posted",
      "The search reads every channel that matches, so narrow it on a large site.",
    );
  const scopeOf = ({ match, since }) => ({ match: match.trim() || "*", since });
  let search = null;

  function remove() {
    const scope = scopeOf(valuesOf(form));
    removeAll(sender, scope, PERIODS.get(scope.since), () => {
      search?.abort();
      show(panel.body, idle());
    });
  }

  function find(values) {
    search?.abort();
    const own = (search = new AbortController()),
      signal = AbortSignal.any([leaving, own.signal]);
    let newest = [],
      total = 0,
      state = "running",
      timer = null;

    function render() {
      timer = null;
      if (search !== own) return;
      newest = newest
        .sort((a, b) => timeOf(b.id) - timeOf(a.id) || b.id.localeCompare(a.id, "en", { numeric: true }))
        .slice(0, MOST_SHOWN);
      if (state === "done" && !total)
        return show(panel.body, empty("No messages found", "Try a longer period, or more channels."));
      const found =
        plural(total, "message") +
        (total > newest.length ? `, of which these are the newest ${count(newest.length)}` : "");
      const words = {
        running: `Searching… ${found}.`,
        done: `Found ${found}.`,
        cut: `The search ended early, with ${found}.`,
      }[state];
      const summary = h(
        "div.summary",
        h("span", words),
        state === "running" && button("Stop", () => own.abort(), "small"),
      );
      show(
        panel.body,
        summary,
        h(
          "ol.messages",
          newest.map((message) => messageItem(message, reread, true)),
        ),
      );
    }

    async function reread({ channel, id }) {
      try {
        const page = await call("GET", "history", { channel, id }).catch(nullIfAbsent);
        const others = newest.filter((each) => each.channel !== channel || each.id !== id);
        if (!page && others.length < newest.length) total -= 1;
        newest = [...others, ...(page?.messages ?? [])];
        render();
      } catch (error) {
        toast(error.message);
      }
    }

    render();
    panel.load(signal, async () => {
      try {
        await eachLine("GET", "messages", { sender, ...scopeOf(values) }, signal, (line) => {
          if (line.type !== "message") return;
          total += 1;
          newest.push(line);
          timer ??= setTimeout(render, 250);
        });
        state = "done";
      } finally {
        if (state !== "done") state = "cut";
        clearTimeout(timer);
        render();
      }
    });
  }

  const form = toolbar(
    find,
    field("In channels", input("match", { value: "*" })),
    field("From", select("since", [...PERIODS], "")),
    h("button.primary", "Find"),
    button("Remove all", remove, "danger"),
  );
  panel.element.firstChild.after(form);
  show(panel.body, idle());
  return panel.element;
}
