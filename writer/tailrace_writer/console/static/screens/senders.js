// The senders who are connected.

import { call } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { Panel, code, empty, heading, pager, senderLink, table } from "../parts.js";
import { patternOf, searchBar } from "./searching.js";

export function sendersScreen({ search = "", cursor }, leaving) {
  const panel = new Panel("Connected now");
  let current = null;

  function start(search, cursor) {
    current?.abort();
    current = new AbortController();
    const signal = AbortSignal.any([leaving, current.signal]);
    panel.follow(signal, 10_000, async () => {
      const page = await call("GET", "senders", { match: patternOf(search), cursor }, { signal });
      const rows = page.senders.map(({ sender, connections }) => [
        sender,
        senderLink(sender),
        count(connections),
      ]);
      const advice = "For someone who is not connected, type their whole name and choose Open.";
      const none = search
        ? empty("No connected sender matches", advice)
        : empty(
            "No sender is connected",
            "Clients appear here when their token has a ",
            code("sub"),
            ". ",
            advice,
          );
      return [
        page.incomplete &&
          h("p.notice.warn", { key: "incomplete" }, `This list is incomplete: ${page.incomplete}.`),
        rows.length ? table(["Sender", "Connections#"], rows) : none,
        pager("senders", { search, cursor }, page.cursor),
      ];
    });
  }

  start(search, cursor);
  return [heading("Senders"), searchBar("senders", "Sender", search, start), panel.element];
}
