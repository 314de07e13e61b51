// How far each webhook has got, and moving one that is stuck.

import { call } from "../api.js";
import { ask, warning } from "../dialogs.js";
import { h } from "../dom.js";
import { NONE, duration } from "../format.js";
import { Panel, badge, button, code, empty, heading, name, table } from "../parts.js";

const BEHIND_SECONDS = 10;

// For each move: its button, its cursor, and what it does.
const MOVES = [
  [
    "Skip request",
    (hook) => hook.skip_to,
    () =>
      "The events of the request that is failing will never be delivered, and the receiver will not be told.",
  ],
  [
    "Skip all",
    (hook) => hook.lag > 0 && (hook.last_error || hook.lag >= BEHIND_SECONDS) && "now",
    (hook) =>
      `All waiting events, the oldest from ${duration(hook.lag)} ago, will never be delivered, and the receiver will not be told.`,
  ],
  [
    "Resend all",
    () => "0",
    () => "The receiver will get every event that the firehose still holds, also those that it has had.",
  ],
];

export function webhooksScreen(_, signal) {
  const panel = new Panel("Deliveries");

  function tool(hook, [verb, cursorOf, effect]) {
    const cursor = cursorOf(hook);
    async function run() {
      const options = { headers: { "Content-Type": "application/json" }, body: JSON.stringify({ cursor }) };
      await call("PUT", `webhooks/${encodeURIComponent(hook.name)}`, {}, options);
      return ["Moved the webhook ", name(hook.name), "."];
    }
    const title = [`${verb} for the webhook `, name(hook.name), "?"];
    const onclick = () =>
      ask({ title, verb, danger: true, content: warning(effect(hook)), run, then: refresh });
    return cursor && Object.assign(button(verb, onclick, "small"), { key: verb });
  }

  const row = (hook) => [
    hook.name,
    name(hook.name),
    hook.last_error
      ? badge("Failing", "bad")
      : hook.lag >= BEHIND_SECONDS
        ? badge("Behind", "warn")
        : badge("Up to date", "good"),
    name(hook.match),
    hook.lag ? duration(hook.lag) : "0 s",
    h("bdi.prose", hook.last_error ?? NONE),
    MOVES.map((move) => tool(hook, move)),
  ];
  const refresh = panel.follow(signal, 2000, async () => {
    const { webhooks } = await call("GET", "webhooks", {}, { signal });
    if (webhooks.length)
      return table(["Webhook", "State", "Channels", "Lag#", "Last error", "Actions"], webhooks.map(row));
    return empty(
      "No webhooks",
      "To tell your site of every message, add a ",
      code("[[webhooks]]"),
      " table to the config, and ",
      code("firehose = true"),
      " to the channels’ rule.",
    );
  });
  return [
    heading("Webhooks", "Lag is the age of the oldest event that the receiver has not accepted."),
    panel.element,
  ];
}
