"""Giving idempotency keys to the items of a batch that is already encoded, without touching their values."""

import json

import msgspec

from tailrace.client.calls import encode_json, key_or_new

_ARRAY, _ITEM = msgspec.json.Decoder(list[msgspec.Raw]), msgspec.json.Decoder(dict[str, msgspec.Raw])
_BOM = "\ufeff".encode()
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


def with_keys(body: bytes) -> tuple[bytes, set[int]]:
    """The batch, and the indexes of the items that got a key. The writer will refuse what is unreadable."""
    try:
        text = body.decode(json.detect_encoding(body), "surrogateescape").encode(errors="surrogateescape")
        if is_array := text.lstrip().startswith(b"["):
            items = [bytes(raw) for raw in _ARRAY.decode(text)]
        elif is_array := bool(b"\n" in text.strip() and _fields(text)):  # one item, over several lines
            items = [text]
        else:
            items = text.splitlines()
    except _UNREADABLE:
        return body, set()
    new_keys = set()  # numbered as the writer's results are, which skip blank lines
    filled = [(index, item) for index, line in enumerate(items) if (item := line.removeprefix(_BOM).strip())]
    for place, (index, item) in enumerate(filled):
        if (fields := _fields(item)) and bytes(fields.get("key", b"null")) in (b"null", b'""'):
            items[index] = msgspec.json.encode(fields | {"key": msgspec.Raw(encode_json(key_or_new(None)))})
            new_keys.add(place)
    if not new_keys:
        return body, new_keys
    return b"[%b]" % b",".join(items) if is_array else b"\n".join(items), new_keys


def _fields(item: bytes) -> dict[str, msgspec.Raw] | None:
    try:
        return _ITEM.decode(item)
    except _UNREADABLE:
        return None
