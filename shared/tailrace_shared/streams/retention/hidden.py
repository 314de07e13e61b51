"""The messages that shortened rules hide and will delete, as the last sweep counted them."""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

_HIDDEN = load_script("retention/hidden")
_BACKDATED = 1  # see rule_sets.lua


class Hidden(Struct):
    match: str
    messages: int
    deletes_at: int  # ms, by Redis's clock


async def record_hidden(log: Log, counts: Mapping[tuple[str, int], int]) -> None:
    """`counts` is by a rule's `match` and the end of its undo period."""
    soonest_first = sorted(counts, key=lambda key: key[::-1])
    hidden = [Hidden(match, counts[match, ends], ends) for match, ends in soonest_first]
    await log.primary(0).run(_HIDDEN, (log.keys.sweep(),), (msgspec.json.encode(hidden),))


async def read_hidden(log: Log, rules: bytes) -> tuple[list[Hidden], int | None]:
    """The counts and their time; no time until a sweep has ended under the rules with this digest."""
    swept_by, swept_at, text = await log.with_retries(
        lambda: log.primary(0).call(b"HMGET", log.keys.sweep(), b"rules", b"retention", b"hidden")
    )
    if not (swept_by or b"").startswith(rules) or int(swept_at or 0) <= _BACKDATED:
        return [], None
    return msgspec.json.decode(text or b"[]", type=list[Hidden]), int(swept_at)
