"""Who may do what on an edge."""

from tailrace_shared.problems import Problem, quoted
from tailrace_shared.rules import Rule, Rules


class Access:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules

    def to_subscribe(self, channel: str) -> Rule:
        rule = self._rules.of(channel)
        if rule.subscribe != "anyone":
            raise Problem("unauthorized", f"the channel {quoted(channel)} needs a token")
        return rule
