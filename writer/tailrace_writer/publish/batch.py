"""A batch of messages, as NDJSON or a JSON array. One bad item costs only itself."""

from collections.abc import Iterable
from itertools import count

import msgspec
from msgspec import Raw, Struct

from tailrace_shared.config.settings import Settings
from tailrace_shared.http import bodies
from tailrace_shared.http.response import Response, refusal
from tailrace_shared.model import jsontext
from tailrace_shared.model.problems import Problem
from tailrace_shared.model.text import BOM
from tailrace_shared.streams.append.call import Append
from tailrace_shared.telemetry import metrics

from .single import prepare, receipt_start


class _Item(Struct, forbid_unknown_fields=True, gc=False):
    """An unknown field is refused because it is most likely a misspelt one, whose value would be lost."""

    channel: str
    data: Raw
    encoding: str | None = None
    event: str | None = None
    key: str | None = None
    sender: str | None = None
    info: Raw = Raw()


_ITEM = msgspec.json.Decoder(_Item)
_ITEMS = msgspec.json.Decoder(list[_Item])
_ARRAY = msgspec.json.Decoder(list[Raw])
_ONE_PASS_BYTES = 2**20  # one pass builds every item before they can be counted, and may be in vain


def parse(body: bytes, settings: Settings) -> list[Append | Problem]:
    limits, rule_of = settings.limits, settings.rules.of
    results: list[Append | Problem] = []
    for number, entry in _entries(jsontext.as_utf8(body), limits.batch_messages):
        try:
            item = entry if isinstance(entry, _Item) else jsontext.decode(_ITEM, entry, "it")
            rule = rule_of(item.channel)
            kind, data = bodies.from_value(bytes(item.data), item.encoding, limits)
            if info := bytes(item.info) if item.info else None:
                jsontext.check_depth(info, limits.json_depth)
            results.append(prepare(item.channel, rule, kind, data, item.event, item.sender, info, item.key))
        except Problem as problem:
            place = f"line {number}" if number > 0 else f"item {-number}"
            results.append(Problem(problem.code, f"{place}: {problem.detail.removeprefix('it: ')}"))
    return results


def _entries(body: bytes, most: int) -> Iterable[tuple[int, _Item | bytes]]:
    """As `_split`, but a short array with no misshapen item is decoded in one pass."""
    if len(body) > _ONE_PASS_BYTES:
        return _split(body, most)
    try:
        items = _ITEMS.decode(body if body.isascii() else body.decode())
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return _split(body, most)
    _check_count(len(items), most)
    return zip(count(-1, -1), items)


def _split(body: bytes, most: int) -> list[tuple[int, bytes]]:
    """Each item's text and number: its line in NDJSON, or the negative of its place in an array."""
    if body.lstrip().startswith(b"["):
        array = jsontext.decode(_ARRAY, body, "the batch")
        _check_count(len(array), most)
        return [(-number, bytes(raw)) for number, raw in enumerate(array, 1)]
    lines = body.splitlines()
    # Files that were joined together each bring a byte order mark.
    items = [
        (n, text) for n, line in enumerate(lines, 1) if line and (text := line.removeprefix(BOM).strip())
    ]
    if not items:
        raise Problem("bad_request", "the batch is empty; send NDJSON or a JSON array, or name a channel")
    if len(items) > 1 and not items[0][1].endswith(b"}") and _is_json(body):
        return [(items[0][0], body)]  # one object, spread over several lines
    _check_count(len(items), most)
    return items


def _is_json(text: bytes) -> bool:
    try:
        jsontext.decode(jsontext.ANY_VALUE, text, "")
    except Problem:
        return False
    return True


def _check_count(count: int, most: int) -> None:
    if count > most:
        raise Problem("too_large", f"the batch has {count} messages, and the limit is {most}")


def answer(items: list[Append | Problem]) -> Response:
    problems = (item.problem for item in items if isinstance(item, Append))
    if (first := next(problems, None)) and all(each and each.status > 500 for each in (first, *problems)):
        return refusal(first)  # Redis took nothing, and a caller that looks only at the status must know
    results = []
    for item in items:
        if isinstance(item, Append) and item.problem is None:
            end = b'","repeated":true}' if item.repeated else b'"}'
            results.append(receipt_start(item.channel) + item.id + end)
        elif (problem := item if isinstance(item, Problem) else item.problem) is not None:
            metrics.REFUSALS.add(1, problem.code)
            results.append(jsontext.encode({"error": problem.fields()}))
    return Response(200, b'{"results":[%b]}' % b",".join(results))
