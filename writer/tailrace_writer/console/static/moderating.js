// The dialogs that act on a sender.

import { call, eachLine } from "./api.js";
import { ask, warning } from "./dialogs.js";
import { h } from "./dom.js";
import { moment, plural } from "./format.js";
import { field, input, select } from "./forms.js";
import { name } from "./parts.js";

const TERMS = [
  ["1h", "1 hour"],
  ["1d", "1 day"],
  ["7d", "7 days"],
  ["30d", "30 days"],
  ["forever", "Until lifted"],
];

export const channelsIn = (match) =>
  match === "*" ? "every channel" : ["channels that match ", name(match)];
export const banEnd = ({ until }) => (until === null ? "until it is lifted" : `until ${moment(until)}`);

/** `earlier` is the sender's ban, if there is one. */
export function ban(sender, earlier, then) {
  const terms = earlier?.until ? [["same", "Same end"], ...TERMS] : TERMS;
  const remaining = () => `${Math.max(1, Math.ceil((earlier.until - Date.now()) / 1000))}s`;
  ask({
    title: ["Ban ", name(sender)],
    draft: ["ban", sender, terms.length],
    verb: "Ban",
    danger: true,
    content: [
      h("p", "Their posts, edits and signals are refused. They can still read, and their messages stay."),
      field(
        "Reason",
        input("reason", { value: earlier?.reason, maxlength: 1000, placeholder: "optional" }),
        "The sender sees it.",
      ),
      h(
        "div.fields",
        field("For", select("term", terms, !earlier ? "1d" : earlier.until ? "same" : "forever")),
        field(
          "In channels",
          input("match", { value: earlier?.match ?? "*", required: true }),
          "* stands for any text.",
        ),
      ),
      earlier &&
        h(
          "p.notice.warn",
          "This replaces their ban in ",
          channelsIn(earlier.match),
          `, which lasts ${banEnd(earlier)}.`,
        ),
    ],
    async run({ reason, term, match }) {
      const body = JSON.stringify({
        match: match.trim(),
        for: term === "same" ? remaining() : term,
        reason: reason.trim() || undefined,
      });
      await call("PUT", "bans", { sender }, { headers: { "Content-Type": "application/json" }, body });
      return ["Banned ", name(sender), "."];
    },
    then,
  });
}

export function lift(known, then) {
  ask({
    title: ["Lift the ban of ", name(known.sender), "?"],
    verb: "Lift the ban",
    content: h("p", "They can post again in ", channelsIn(known.match), "."),
    async run() {
      await call("DELETE", "bans", { sender: known.sender });
      return "The ban is lifted.";
    },
    then,
  });
}

export function revoke(sender, then) {
  ask({
    title: ["Revoke the tokens of ", name(sender), "?"],
    verb: "Revoke",
    danger: true,
    content: [
      h(
        "p",
        "Subscriptions that need a token end. Your site can still sign a new token for them, which must have an iat.",
      ),
      warning("Every token that ", name(sender), " has been given so far will stop working."),
    ],
    async run() {
      await call("POST", "revocations", { sender });
      return "The tokens are revoked.";
    },
    then,
  });
}

/** `scope` has the route's `match` and `since`, and `period` says the latter in words. */
export function removeAll(sender, scope, period, then) {
  ask({
    title: ["Remove the messages of ", name(sender), "?"],
    verb: "Remove all",
    danger: true,
    content: [
      warning(
        "Every message of ",
        name(sender),
        " in ",
        channelsIn(scope.match),
        `, from ${period}, will be retracted.`,
      ),
      h(
        "p",
        "Ban them first, or their newest posts may be missed. Closing this dialog stops the removal where it is.",
      ),
    ],
    async run(_, { signal, report }) {
      let last = {};
      report("Searching…");
      await eachLine("DELETE", "senders", { sender, ...scope }, signal, (line) => {
        last = line;
        if (!line.done)
          report(
            `Retracted ${plural(line.retracted, "message")} so far, after searching ${plural(line.channels, "channel")}.`,
          );
      });
      if (!last.done) throw new Error("The removal was cut short. Start it again to finish.");
      return `Retracted ${plural(last.retracted, "message")}.`;
    },
    then,
  });
}
