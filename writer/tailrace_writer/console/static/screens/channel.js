// One channel: its messages, who is present, its rule, and what can be done to it.

import { call, nullIfAbsent } from "../api.js";
import { infoOf } from "../bodies.js";
import { ask, warning } from "../dialogs.js";
import { h, show } from "../dom.js";
import { NONE, count, plural, timeOf } from "../format.js";
import { publish } from "../messages.js";
import { Panel, badge, button, code, empty, facts, heading, name, senderLink, when } from "../parts.js";
import { historyPanel } from "./history.js";
import { ruleOf } from "./rule.js";

export function channelScreen(query, signal) {
  const channel = query.name;
  const get = (route) => call("GET", route, { channel }, { signal });
  const state = new Panel("State"),
    present = new Panel("Present"),
    rule = new Panel("Rule");
  const [history, refreshHistory] = historyPanel(query, signal, changed);
  const lockBadge = h("span");
  const tools = h("span");
  let settings = null,
    messages = null;

  function changed() {
    refreshHistory();
    refreshState();
  }

  const refreshState = state.follow(signal, 5000, async () => {
    const answers = await Promise.all([get("channels"), get("locks")]).catch(nullIfAbsent);
    if (!answers) return empty("Not in use");
    const [info, { locked }] = answers;
    messages = info.messages;
    show(lockBadge, locked && badge("Locked", "warn"));
    return h(
      "div.padded",
      facts([
        ["Messages", count(info.messages)],
        ["Subscribers", count(info.subscribers)],
        ["Last entry", info.last_id ? when(timeOf(info.last_id)) : NONE],
      ]),
      h(
        "div.actions",
        button(locked ? "Unlock" : "Lock", () => setLock(channel, !locked, changed)),
        button("Erase", () => erase(channel, messages, changed), "danger"),
      ),
    );
  });

  present.follow(signal, 3000, async () => {
    const room =
      settings && (settings.presence ?? "none") === "none" ? null : await get("presence").catch(nullIfAbsent);
    return room
      ? roomOf(room)
      : empty("Presence is off", "To see who is here, set ", code('presence = "members"'), " in the rule.");
  });

  rule.follow(signal, 10_000, async () => {
    const explanation = await get("rules");
    settings = Object.fromEntries(explanation.values.map(({ key, value }) => [key, value]));
    const open = () => publish(channel, settings.mode === "latest", changed);
    show(tools, explanation.rule && button("Publish", open, "primary"));
    return ruleOf(explanation);
  });

  return [
    heading(name(channel), ["Channel ", lockBadge], tools),
    h("div.split", h("div.side", state.element), history, h("div.side", present.element, rule.element)),
  ];
}

function roomOf({ count: total, members }) {
  if (!total) return empty("Nobody is here", "Subscribers appear as they join.");
  const others = total - (members?.length ?? 0);
  return h(
    "div.padded",
    h("p", `${count(total)} present`),
    members?.length > 0 &&
      h(
        "ul.members",
        members.map(({ sender, info }) => h("li", { key: sender }, senderLink(sender), infoOf(info))),
      ),
    members
      ? others > 0 && h("p.hint", `${count(others)} without a name, or beyond the list.`)
      : h("p.hint", "For their names, set ", code('presence = "members"'), "."),
  );
}

function setLock(channel, locked, then) {
  const verb = locked ? "Lock" : "Unlock";
  ask({
    title: [`${verb} `, name(channel), "?"],
    verb,
    content: h(
      "p",
      locked
        ? "Clients’ posts, edits and signals are refused until you unlock it. Your backend can still publish."
        : "Clients can post again, as far as the rule allows.",
    ),
    async run() {
      await call(locked ? "PUT" : "DELETE", "locks", { channel });
      return `${verb}ed.`;
    },
    then,
  });
}

function erase(channel, messages, then) {
  ask({
    title: ["Erase ", name(channel), "?"],
    verb: "Erase",
    danger: true,
    content: warning(
      "The whole history of ",
      name(channel),
      ` will be deleted: ${plural(messages, "message")} at the last count, and any since.`,
    ),
    async run(_, { headers }) {
      await call("DELETE", "channels", { channel }, { headers });
      return "Erased.";
    },
    then,
  });
}
