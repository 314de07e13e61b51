"""A file's records as items for the writer's batch route, with keys that are the same in a rerun."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from hashlib import blake2b

import msgspec
from msgspec import Raw, Struct

from tailrace_shared.config.limits import MOST_MESSAGE_BYTES, Limits
from tailrace_shared.http import bodies
from tailrace_shared.model import jsontext, records
from tailrace_shared.model.names import check_channel, check_key
from tailrace_shared.model.problems import Problem, quoted

from .text import BadInput
from .values import Value


class _Fields(Struct, omit_defaults=True):
    data: Raw
    channel: str | None = None
    encoding: str | None = None
    event: str | None = None
    key: str | None = None
    sender: str | None = None
    info: Raw = Raw(b"null")


_FIELDS, _OBJECT = msgspec.json.Decoder(_Fields), msgspec.json.Decoder(dict[str, Raw])
_COUNT = "INSERT INTO seen VALUES (?, 1) ON CONFLICT (digest) DO UPDATE SET times = times + 1"
_WIDEST = Limits(message_bytes=MOST_MESSAGE_BYTES, json_depth=2**31)  # the writer applies its own limits


class Defaults(Struct, frozen=True):
    channel: str | None
    event: str | None
    sender: str | None
    key: str | None  # mixed into every record's key; by default, the first record's digest
    as_data: bool  # each record is a message's data, not an item


class Item(Struct):
    number: int  # of its record in the file
    line: int
    json: bytes


def items_of(values: Iterable[Value], defaults: Defaults, skip: int) -> Iterator[Item]:
    """A key is a record's digest and how often it has come so far, so editing other records keeps it."""
    load = defaults.key.encode() if defaults.key else None
    with closing(sqlite3.connect("")) as seen:  # a temporary file, so that memory stays bounded
        seen.execute("CREATE TABLE seen (digest BLOB PRIMARY KEY, times INTEGER) WITHOUT ROWID")
        for number, (line, text, names) in enumerate(values, 1):
            try:
                item = _item(text, names, defaults)
            except Problem as problem:
                if number <= skip:
                    continue
                raise BadInput(line, problem.detail.removeprefix("it: ")) from None
            content = msgspec.json.encode(item)
            load = load or blake2b(content).digest()
            if item.key is None:
                digest = (blake2b(load + content, digest_size=16).digest(),)
                seen.execute(_COUNT, digest)
                [times] = seen.execute("SELECT times FROM seen WHERE digest = ?", digest).fetchone()
                item.key = f"{digest[0].hex()}:{times}"
            if number > skip:
                yield Item(number, line, jsontext.encode(item))


def _item(text: bytes, names: list[str], defaults: Defaults) -> _Fields:
    if defaults.as_data:
        item = _Fields(jsontext.decode(jsontext.ANY_VALUE, text, "it"))
    else:
        item = jsontext.decode(_FIELDS, msgspec.json.encode(_members(text, names)), "it")
    item.channel = item.channel or defaults.channel
    item.event, item.sender = item.event or defaults.event, item.sender or defaults.sender
    if item.channel is None:
        raise Problem("bad_request", 'it has no "channel"; add one, or give the command a CHANNEL')
    check_channel(item.channel)
    records.labels(item.event, item.sender, bytes(item.info))
    bodies.from_value(bytes(item.data), item.encoding, _WIDEST)
    item.key = check_key(item.key) if item.key else None
    return item


def _members(text: bytes, names: list[str]) -> dict[str, Raw]:
    hint = "To publish each record whole, give a CHANNEL and --as-data"
    if not text.startswith(b"{"):
        raise Problem("bad_request", f'it is not an object with "channel" and "data". {hint}')
    given, fields = jsontext.decode(_OBJECT, text, "it"), {}
    if names[:3] == ["type", "format", "version"]:
        raise Problem("bad_request", "it is the header of an export; give this file to `tailrace import`")
    for written in names:
        name = written.strip().lower()
        if name not in _Fields.__struct_fields__:
            raise Problem("bad_request", f'the field {quoted(written)} is unknown; put it in "data". {hint}')
        if name in fields:
            raise Problem("bad_request", f"it has the field {name!r} twice")
        fields[name] = given[written]
    return fields
