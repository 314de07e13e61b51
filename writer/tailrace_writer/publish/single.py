"""One message, from a request to an append and from its outcome to an answer."""

from functools import lru_cache

from tailrace_shared.config.rules import Rule
from tailrace_shared.http.response import Response, refusal
from tailrace_shared.model import jsontext, records
from tailrace_shared.model.digests import digest
from tailrace_shared.model.names import check_key
from tailrace_shared.streams.append.appender import Append


def prepare(
    channel: str,
    rule: Rule,
    kind: bytes,
    body: bytes,
    event: str | None = None,
    sender: str | None = None,
    info: bytes | None = None,
    key: str | None = None,
) -> Append:
    labels = records.labels(event, sender, info) if event or sender or info else b""
    append = Append(channel.encode(), rule, records.pack(kind, body, labels))
    if key:
        append.key = digest(append.channel, (sender or "").encode(), check_key(key).encode())
        # Not `info`: a retry under a renewed token is still the same message.
        append.content = digest(*records.plain(kind, body), (event or "").encode())
    return append


@lru_cache(maxsize=4096)
def _as_json(channel: bytes) -> bytes:
    return jsontext.encode(channel.decode())


def receipt(append: Append) -> bytes:
    return b'{"channel":%b,"id":"%b"}' % (_as_json(append.channel), append.id)


def answer(append: Append) -> Response:
    if append.problem is not None:
        return refusal(append.problem)
    return Response(200 if append.repeated else 201, receipt(append))
