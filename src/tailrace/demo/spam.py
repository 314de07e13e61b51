"""What the filter refuses. A real site might ask a spam service here."""

import re

from tailrace.demo.comments import LONGEST_TEXT

_SALES_TALK = re.compile(r"\b(buy\s+now|free\s+money|click\s+here|casino)\b", re.IGNORECASE)
_LINK = re.compile(r"https?://", re.IGNORECASE)
_MOST_LINKS = 2


def objection(data: object) -> str | None:
    """Why a post is refused, in words for its poster, or None if it may go through."""
    text = data.get("text") if isinstance(data, dict) else None
    if not isinstance(text, str) or not text.strip():
        return "A comment needs some text."
    if len(text) > LONGEST_TEXT:
        return f"A comment can have at most {LONGEST_TEXT} characters."
    if found := _SALES_TALK.search(text):
        return f"This looks like spam: it says “{found[0]}”."
    if len(_LINK.findall(text)) > _MOST_LINKS:
        return f"This looks like spam: it has more than {_MOST_LINKS} links."
    return None
