"""Publishing as calls. Every draft has an idempotency key, so sending a call again stores nothing twice."""

import base64
import secrets
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import msgspec

from tailrace.client.calls import Call, Server, encode_json, header_value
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
    """Where a message was stored."""

    channel: str
    id: str


class _Result(msgspec.Struct):
    channel: str = ""
    id: str = ""
    error: Problem | None = None


class _Results(msgspec.Struct):
    results: list[_Result]


_BYTES = (bytes, bytearray, memoryview)


def publish_call(server: Server, draft: Draft, content_type: str | None) -> Call[Published]:
    if isinstance(draft.data, _BYTES):
        body, natural_type = bytes(draft.data), "application/octet-stream"
    elif isinstance(draft.data, str):
        body, natural_type = draft.data.encode(), "text/plain; charset=utf-8"
    else:
        body, natural_type = encode_json(draft.data), "application/json"
    return Call(
        server,
        "POST",
        "publish",
        read=lambda answer: msgspec.json.decode(answer, type=Published),
        query=[("channel", draft.channel), ("event", draft.event), ("sender", draft.sender)],
        headers={
            "Content-Type": header_value("content_type", content_type or natural_type),
            "Idempotency-Key": header_value("the key", _key(draft)),
        },
        body=body,
    )


def batch_call(server: Server, drafts: Iterable[Draft]) -> Call[list[Published | Refused]]:
    return encoded_call(server, encode_json([_item(draft) for draft in drafts]))


def encoded_call(server: Server, body: bytes) -> Call[list[Published | Refused]]:
    headers = {"Content-Type": b"application/json"}
    return Call(server, "POST", "publish", read=_read_results, headers=headers, body=body)


def _item(draft: Draft) -> dict[str, Any]:
    optional = {"event": draft.event, "sender": draft.sender, "info": draft.info}
    item = {"channel": draft.channel, "data": draft.data, "key": _key(draft)}
    if isinstance(draft.data, _BYTES):
        item |= {"data": base64.b64encode(draft.data).decode(), "encoding": "base64"}
    return item | {name: value for name, value in optional.items() if value is not None}


def _read_results(answer: bytes) -> list[Published | Refused]:
    results: list[Published | Refused] = []
    for result in msgspec.json.decode(answer, type=_Results).results:
        outcome = result.error.error() if result.error else Published(result.channel, result.id)
        if isinstance(outcome, Unavailable):
            raise outcome  # the whole batch goes again, and its keys skip what was stored
        results.append(outcome)
    return results


def _key(draft: Draft) -> str:
    return secrets.token_urlsafe(16) if draft.key is None else draft.key
