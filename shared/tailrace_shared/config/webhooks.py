"""Reading and checking the `[[webhooks]]` tables."""

import re
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from tailrace_shared.model.names import covers, overlap
from tailrace_shared.model.problems import SetupError
from tailrace_shared.telemetry.metrics import WEBHOOK_SLOTS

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


def _check_url(webhook: Webhook) -> None:
    import httpx  # here, since it is slow to load and most commands call no webhook

    try:
        httpx.URL(webhook.url).host  # noqa: B018
    except (httpx.InvalidURL, UnicodeError):
        raise SetupError(f"the url of the webhook {webhook.name!r} is not valid") from None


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
        _check_url(webhook)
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


def slots_for(webhooks: Sequence[Webhook], before: Mapping[str, int]) -> dict[str, int]:
    """Each name's place in the metrics: the one that it had before, or else one that was free."""
    used, start = set(before.values()), max(before.values(), default=-1) + 1
    free = (slot for n in range(start, start + WEBHOOK_SLOTS) if (slot := n % WEBHOOK_SLOTS) not in used)
    return {each.name: before[each.name] if each.name in before else next(free) for each in webhooks}


def _reaches(pattern: str, rules: Sequence[Rule], wanted: Callable[[Rule], bool]) -> bool:
    for rule in rules:
        if wanted(rule) and overlap(rule.match, pattern):
            return True
        if covers(rule.match, pattern):
            break
    return False
