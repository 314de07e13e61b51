"""One message: from what a request says to an append, and from the append's outcome to a response."""

from functools import lru_cache

from tailrace_shared.config.limits import Limits
from tailrace_shared.config.rules import Rule
from tailrace_shared.http.response import Response, refusal
from tailrace_shared.model import jsontext, records
from tailrace_shared.model.digests import digest
from tailrace_shared.model.names import check_key
from tailrace_shared.streams.append.call import Append


def prepare(
    channel: str,
    rule: Rule,
    kind: bytes,
    body: bytes,
    event: str | None,
    sender: str | None,
    info: bytes | None,
    key: str | None,
    type_label: bytes = b"",
) -> Append:
    labels = records.labels(event, sender, info) + type_label if event or sender or info else type_label
    append = Append(channel.encode(), rule, records.pack(kind, body, labels))
    if key:
        append.key = digest(append.channel, (sender or "").encode(), check_key(key).encode())
        # `info` is left out, because a retry under a renewed token is still the same message.
        append.content = digest(*records.plain(kind, body), (event or "").encode())
    return append


def parse_info(text: str, limits: Limits) -> bytes:
    info = bytes(jsontext.decode(jsontext.ANY_VALUE, text.encode(), "info"))
    jsontext.check_depth(info, limits.json_depth)
    return info


@lru_cache(maxsize=4096)
def receipt_start(channel: bytes) -> bytes:
    return b'{"channel":%b,"id":"' % jsontext.encode(channel.decode())


def answer(append: Append) -> Response:
    if append.problem is not None:
        return refusal(append.problem)
    return Response(200 if append.repeated else 201, receipt_start(append.channel) + append.id + b'"}')
