"""A message as the page shows it. static/comments.js does the same for those that arrive live."""

from dataclasses import dataclass
from datetime import UTC, datetime

from tailrace import Message

LONGEST_TEXT = 2000  # characters
LONGEST_REF = 64
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Comment:
    id: str
    author: str
    text: str
    """Empty if the message holds none: it is still listed, so that a moderator can delete it."""
    time: datetime
    sender: str
    """Empty if there is none, and so nobody to ban."""
    ref: str
    edited: bool


def comment_from(message: Message) -> Comment:
    """A message may hold any JSON value, or bytes, so nothing about its shape is assumed."""
    text = message.data.get("text") if isinstance(message.data, dict) else message.data
    name = message.info.get("name") if isinstance(message.info, dict) else None
    ref = message.data.get("ref") if isinstance(message.data, dict) else None
    return Comment(
        id=message.id,
        author=_shown(name, _LONGEST_NAME) or _shown(message.sender, _LONGEST_NAME) or "Anonymous",
        text=_shown(text, LONGEST_TEXT),
        time=datetime.fromtimestamp(int(message.id.partition("-")[0]) / 1000, UTC),
        sender=message.sender or "",
        ref=_shown(ref, LONGEST_REF),
        edited=message.edited is not None,
    )


def _shown(value: object, longest: int) -> str:
    # JSON can carry half a surrogate pair, which UTF-8 cannot.
    return value.strip()[:longest].encode(errors="replace").decode() if isinstance(value, str) else ""
