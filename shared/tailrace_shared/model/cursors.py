"""The cursor that holds positions in several channels: `c`, then `.<tag><ID>` for each channel.

A tag is a hash of the channel's name, so the cursor is short, and the channels' order does not matter.
"""

import re
from base64 import urlsafe_b64encode
from collections.abc import Iterable
from hashlib import blake2b

from .positions import ID, MARK, Position, Start, parse_after
from .problems import Problem, quoted

_PART = re.compile(rf"([A-Za-z0-9_-]{{11}}){ID}")


def tag(channel: str) -> bytes:
    return urlsafe_b64encode(blake2b(channel.encode(), digest_size=8).digest())[:11]


def part(channel_tag: bytes, position: Position) -> bytes:
    return b".%b%d-%d" % (channel_tag, position.ms, position.n)


def join(parts: Iterable[bytes]) -> bytes:
    return b"c" + b"".join(parts)


def is_opaque(cursor: str) -> bool:
    return cursor.lstrip().startswith("c.")


def split(cursor: str) -> dict[bytes, Position]:
    positions = {}
    for text in cursor.partition(MARK)[0].strip().split(".")[1:]:
        match = _PART.fullmatch(text)
        if match is None:
            raise Problem("bad_cursor", f"the cursor {quoted(cursor)} is cut short or altered")
        positions[match[1].encode()] = Position(int(match[2]), int(match[3]))
    return positions


def start_in(cursor: str, channel: str) -> Start | None:
    """Where a cursor, or a plain ID, starts in `channel`. None if the cursor lacks that channel."""
    return split(cursor).get(tag(channel)) if is_opaque(cursor) else parse_after(cursor)
