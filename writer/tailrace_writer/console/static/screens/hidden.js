// Messages that a shortened rule hides, and is about to delete.

import { call } from "../api.js";
import { h } from "../dom.js";
import { count, moment, relative } from "../format.js";
import { Panel, code, empty, heading, link, name, table, when } from "../parts.js";

export function hiddenScreen(_, signal) {
  const panel = new Panel("About to be deleted");
  const row = ({ match, messages, deletes_at: at }) => [
    `${match} ${at}`,
    link("channels", { search: match }, code(name(match))),
    count(messages),
    at > Date.now() ? `${moment(at)}, ${relative(at)}` : "At the next sweep",
  ];
  panel.follow(signal, 5000, async () => {
    const { hidden, counted_at: counted } = await call("GET", "hidden", {}, { signal });
    const summary = h(
      "div.summary.last",
      h("span", counted === null ? "Still counting, so there may be more." : ["Last count: ", when(counted)]),
    );
    if (hidden.length) {
      const advice = h(
        "p.notice.warn",
        "To keep these messages, restore the earlier rule before they are deleted. To delete them now, run ",
        code("tailrace trim"),
        ".",
      );
      return [advice, table(["Rule", "Messages#", "Deleted from"], hidden.map(row)), summary];
    }
    if (counted === null)
      return empty(
        "Still counting",
        "The writer is going through the channels under the present rules. This screen updates by itself.",
      );
    return [
      empty(
        "Nothing is about to be deleted",
        "When you lower a rule’s ",
        code("keep_for"),
        ", ",
        code("keep_messages"),
        " or ",
        code("keep_bytes"),
        ", what it hides is counted here.",
      ),
      summary,
    ];
  });
  return [
    heading(
      "Hidden messages",
      "A shortened rule hides messages at once, and deletes them once the time to undo it has passed.",
    ),
    panel.element,
  ];
}
