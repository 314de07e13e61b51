// A channel's rule, and why it is that rule.

import { h } from "../dom.js";
import { code, empty, facts, name } from "../parts.js";

const SOURCES = { rule: "Set by the rule", defaults: "From [defaults]" };

const ruleName = ({ number, match }) => [`rule ${number}, `, code(name(match))];

/** `explanation` is an answer of /v1/rules. */
export function ruleOf({ rule, skipped, values }) {
  const from = (source) =>
    values.filter((each) => each.source === source).map(({ key, value }) => [key, h("bdi", value)]);
  const passed =
    skipped.length > 0 &&
    folded(
      "skipped",
      `Rules that do not match (${skipped.length})`,
      h(
        "ol",
        skipped.map((each) => h("li", ruleName(each))),
      ),
    );
  if (!rule) {
    return [
      empty(
        "No rule matches",
        "Publishing and subscribing are refused until the config has a rule for this name.",
      ),
      passed && h("div.padded", passed),
    ];
  }
  const builtIn = from("built-in");
  return h(
    "div.padded",
    h("p", "The first that matches is ", ruleName(rule), "."),
    Object.entries(SOURCES).map(
      ([source, title]) => from(source).length > 0 && h("div", h("h3", title), facts(from(source))),
    ),
    builtIn.length > 0 && folded("built-in", `Built-in values (${builtIn.length})`, facts(builtIn)),
    passed,
  );
}

const folded = (key, title, content) => h("details", { key }, h("summary", title), content);
