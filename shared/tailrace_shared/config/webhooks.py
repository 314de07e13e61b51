"""Reading and checking the `[[webhooks]]` tables."""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct

from tailrace_shared.model.names import covers, overlap
from tailrace_shared.model.problems import SetupError

from . import values
from .rules import Rule
from .tables import Readers, read_table

MOST_WEBHOOKS = 100  # every writer asks Redis about each, every second
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


class Webhook(Struct, frozen=True):
    name: str
    url: str  # may hold credentials, in any part
    match: str = "*"
    occupancy: bool = False


def _name(value: object) -> str:
    if not _NAME.fullmatch(name := values.text(value).strip()):
        raise ValueError("it must be at most 64 letters, digits, '_', '.' and '-', and start with no sign")
    return name


_WEBHOOK: Readers = {
    "name": _name,
    "url": values.http_url,
    "match": values.pattern,
    "occupancy": values.switch,
}


def read_webhooks(tables: object, rules: Sequence[Rule]) -> tuple[Webhook, ...]:
    if not isinstance(tables, list):
        raise SetupError("each webhook must start with the line [[webhooks]]")
    if len(tables) > MOST_WEBHOOKS:
        raise SetupError(f"it has {len(tables)} webhooks, and the limit is {MOST_WEBHOOKS}")
    webhooks: dict[str, Webhook] = {}
    for number, table in enumerate(tables, 1):
        fields = read_table(table, _WEBHOOK, where := f"webhook {number}")
        for key, example in ("name", "site"), ("url", "https://example.com/hooks/tailrace"):
            if key not in fields:
                raise SetupError(f'{where} has no {key}; add a line such as {key} = "{example}"')
        webhook = Webhook(**fields)
        if webhook.name in webhooks:
            raise SetupError(f"two webhooks are named {webhook.name!r}; each keeps its cursor under its name")
        if webhook.occupancy and not _reaches(webhook.match, rules, lambda rule: rule.presence != "none"):
            raise SetupError(
                f"the webhook {webhook.name!r} (match = {webhook.match!r}) has occupancy, and no rule for "
                'its channels has presence; add presence = "count" to one'
            )
        if not webhook.occupancy and not _reaches(webhook.match, rules, lambda rule: rule.firehose):
            raise SetupError(
                f"the webhook {webhook.name!r} (match = {webhook.match!r}) would never be called; "
                "add firehose = true to the rule for its channels"
            )
        webhooks[webhook.name] = webhook
    return tuple(webhooks.values())


def _reaches(pattern: str, rules: Sequence[Rule], wanted: Callable[[Rule], bool]) -> bool:
    for rule in rules:
        if wanted(rule) and overlap(rule.match, pattern):
            return True
        if covers(rule.match, pattern):
            break
    return False
