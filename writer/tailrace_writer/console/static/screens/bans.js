// The bans in force.

import { call } from "../api.js";
import { h } from "../dom.js";
import { lift } from "../moderating.js";
import { Panel, button, empty, heading, link, name, pager, senderLink, table, when } from "../parts.js";

export function bansScreen(query, signal) {
  const panel = new Panel("In force, newest first");
  const row = (ban) => [
    ban.sender,
    senderLink(ban.sender),
    ban.match === "*" ? "All" : name(ban.match),
    ban.reason ? h("bdi.prose", ban.reason) : h("span.hint", "None given"),
    when(ban.since),
    ban.until === null ? "When lifted" : when(ban.until),
    button("Lift", () => lift(ban, refresh), "small"),
  ];
  const refresh = panel.follow(signal, 5000, async () => {
    const { bans, cursor } = await call("GET", "bans", { cursor: query.cursor }, { signal });
    const none =
      query.cursor || cursor
        ? empty("No bans on this page")
        : empty(
            "Nobody is banned",
            "To ban someone, follow their name from a message, or ",
            link("senders", {}, "look them up"),
            ".",
          );
    return [
      bans.length ? table(["Sender", "Channels", "Reason", "Began", "Ends", "Actions"], bans.map(row)) : none,
      pager("bans", query, cursor),
    ];
  });
  return [heading("Bans", "A banned sender can read, but not post, edit or signal."), panel.element];
}
