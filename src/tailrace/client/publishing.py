"""Publishing, editing and signalling as calls. What is stored has an idempotency key, so a retry is safe."""

import base64
from collections.abc import Container, Iterable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import httpx
import msgspec

from tailrace.client.calls import (
    JSON,
    Answer,
    Call,
    Headers,
    Server,
    Servers,
    encode_json,
    header_value,
    key_or_new,
)
from tailrace.client.encoded import with_keys
from tailrace.client.errors import Problem, Refused, Unavailable


@dataclass(frozen=True, slots=True)
class Draft:
    """One message of a batch. `data` is bytes, text, or anything that `json.dumps` takes."""

    channel: str
    data: Any
    _: KW_ONLY
    event: str | None = None
    key: str | None = None
    sender: str | None = None
    info: Any = None


@dataclass(frozen=True, slots=True)
class Published:
    """Where a message was stored.

    `repeated` says that an earlier call had used its key, so that this one stored nothing. It is None if that
    cannot be told, because the key may have been used by an attempt of this call whose answer was lost.

    `held` says that the filter kept a client's post for approval. Nothing was stored, so `id` is empty.
    """

    channel: str
    id: str
    repeated: bool | None = field(default=False, compare=False)
    held: bool = False


class _Held(msgspec.Struct):
    channel: str
    held: Literal[True]


class _Signalled(msgspec.Struct):
    channel: str


class _Result(msgspec.Struct):
    channel: str = ""
    id: str = ""
    repeated: bool = False
    error: Problem | None = None


class _Results(msgspec.Struct):
    results: list[_Result]


_BYTES = (bytes, bytearray, memoryview)


def publish(
    servers: Servers,
    channel: str,
    data: Any,
    *,
    event: str | None = None,
    key: str | None = None,
    sender: str | None = None,
    info: Any = None,
    content_type: str | None = None,
) -> Call[Published]:
    """Store `data` (bytes, text or a JSON value) once, however often the request has to be sent.

    `info` is a JSON value about the sender. An edge takes both from the token instead.
    """
    query = [("channel", channel), ("event", event), ("sender", sender), ("info", _info_text(info))]

    def read(answer: Answer) -> Published:
        return _receipt(answer, _repeated(answer.status == httpx.codes.OK and key is not None, answer))

    return Call(servers.either.request("POST", "publish", query, *_content(data, content_type, key)), read)


def edit(
    servers: Servers,
    channel: str,
    id: str,
    data: Any,
    *,
    key: str | None = None,
    content_type: str | None = None,
) -> Call[Published]:
    """Replace the body of the message `id`, and tell subscribers. The result has the edit's own ID.

    A retry, or a later call with the same `key`, does not undo an edit that was made after the first.
    """
    query = [("channel", channel), ("id", id)]
    request = servers.either.request("PUT", "history", query, *_content(data, content_type, key))
    return Call(request, lambda answer: _receipt(answer, False if key is None else None))


def signal(
    servers: Servers,
    channel: str,
    event: str,
    data: Any = None,
    *,
    sender: str | None = None,
    info: Any = None,
    content_type: str | None = None,
) -> Call[None]:
    """Tell those who are subscribed now, and store nothing. It is tried once, whatever `retry_for` is.

    The arguments are as for `publish`, with at most 4 KiB of `data`.
    """
    query = [("channel", channel), ("event", event), ("sender", sender), ("info", _info_text(info))]

    def read(answer: Answer) -> None:
        msgspec.json.decode(answer.body, type=_Signalled)

    return Call(servers.either.request("POST", "signal", query, *_body(data, content_type)), read, once=True)


def _info_text(info: Any) -> str | None:
    return None if info is None else encode_json(info).decode()


def _content(data: Any, content_type: str | None, key: str | None) -> tuple[Headers, bytes]:
    headers, body = _body(data, content_type)
    return headers | {b"Idempotency-Key": header_value("the key", key_or_new(key))}, body


def _body(data: Any, content_type: str | None) -> tuple[Headers, bytes]:
    if isinstance(data, _BYTES):
        body, natural_type = bytes(data), "application/octet-stream"
    elif isinstance(data, str):
        body, natural_type = data.encode(), "text/plain; charset=utf-8"
    else:
        body, natural_type = encode_json(data), "application/json"
    return {b"Content-Type": header_value("content_type", content_type or natural_type)}, body


def _receipt(answer: Answer, repeated: bool | None) -> Published:
    if answer.status == httpx.codes.ACCEPTED:
        return Published(msgspec.json.decode(answer.body, type=_Held).channel, "", held=True)
    receipt = msgspec.json.decode(answer.body, type=Published)
    return Published(receipt.channel, receipt.id, repeated)


def publish_batch(servers: Servers, drafts: Iterable[Draft]) -> Call[list[Published | Refused]]:
    """Store many messages in one request. Returns an outcome for each, in order."""
    drafts = list(drafts)
    new_keys = {index for index, draft in enumerate(drafts) if draft.key is None}
    return _batch(servers.require_writer(), encode_json([_item(draft) for draft in drafts]), new_keys)


def publish_encoded(servers: Servers, body: bytes) -> Call[list[Published | Refused]]:
    """Send a batch that is already JSON or NDJSON. Its values are passed on as they are written."""
    return _batch(servers.require_writer(), *with_keys(body))


def _batch(writer: Server, body: bytes, new_keys: Container[int]) -> Call[list[Published | Refused]]:
    """`new_keys` are the indexes of the items whose keys were made for this call."""

    def read(answer: Answer) -> list[Published | Refused]:
        outcomes: list[Published | Refused] = []
        for index, result in enumerate(msgspec.json.decode(answer.body, type=_Results).results):
            repeated = _repeated(result.repeated and index not in new_keys, answer)
            outcome = result.error.error() if result.error else Published(result.channel, result.id, repeated)
            if isinstance(outcome, Unavailable):
                raise outcome  # the whole batch goes again, and its keys skip what was stored
            outcomes.append(outcome)
        return outcomes

    return Call(writer.request("POST", "publish", (), JSON, body), read)


def _item(draft: Draft) -> dict[str, Any]:
    optional = {"event": draft.event, "sender": draft.sender, "info": draft.info}
    item = {"channel": draft.channel, "data": draft.data, "key": key_or_new(draft.key)}
    if isinstance(draft.data, _BYTES):
        item |= {"data": base64.b64encode(draft.data).decode(), "encoding": "base64"}
    return item | {name: value for name, value in optional.items() if value is not None}


def _repeated(seen: bool, answer: Answer) -> bool | None:
    """`seen` is whether the writer already knew a key that the caller chose."""
    return None if seen and answer.resent else seen
