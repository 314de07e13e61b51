"""A listing's cursor: a place, and a checksum that also ties it to the listing's route and pattern."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from typing import TypeVar

import msgspec

from .digests import digest
from .problems import Problem

T = TypeVar("T")

_CHECK = 8  # characters


def spell_place(place: object, listing: str) -> str:
    text = urlsafe_b64encode(msgspec.msgpack.encode(place)).rstrip(b"=")
    return (text + digest(listing.encode(), text)[:_CHECK]).decode()


def read_place(cursor: str, listing: str, kind: type[T]) -> T:
    given = cursor.strip().encode()
    text, check = given[:-_CHECK], given[-_CHECK:]
    if check == digest(listing.encode(), text)[:_CHECK]:
        with suppress(ValueError):
            return msgspec.msgpack.decode(urlsafe_b64decode(text + b"=="), type=kind)
    raise Problem(
        "bad_cursor", "the cursor is damaged, or is from a listing with another match; start again without it"
    )
