"""The message that a comment becomes: its text, and its author without any address."""

import re
from html import unescape
from html.parser import HTMLParser
from ipaddress import ip_address

from tailrace_shared.model.names import check_sender
from tailrace_shared.model.problems import Problem

from .naming import filled, split_link
from .sources import Comment

MOST_NAME_CHARS, MOST_URL_CHARS = 255, 1000
_EMAIL = re.compile(r"[^\s@]+@[^\s@]+\.\w+")
_BLOCKS = frozenset(
    {"p", "div", "blockquote", "pre", "ul", "ol", "dl", "table", "hr", *(f"h{n}" for n in "123456")}
)
_LINES = frozenset({"br", "li", "dt", "dd", "tr"})


class Author:
    """People type their e-mail address as their name or their website, so those are looked at too."""

    def __init__(self, comment: Comment, template: str) -> None:
        name, in_name = _EMAIL.subn("", unescape(comment.name[: 4 * MOST_NAME_CHARS]))
        url = split_link(comment.url)
        self.has_email = comment.has_email or bool(in_name) or "@" in url.netloc
        self.has_ip = comment.has_ip or _is_ip(name)
        self.name = "" if _is_ip(name) else " ".join(name.split())[:MOST_NAME_CHARS]
        is_site = url.scheme in ("http", "https") and url.netloc and "@" not in url.netloc
        self.url = comment.url if is_site and len(comment.url) <= MOST_URL_CHARS else ""
        self.sender = None if "@" in comment.user else _sender(comment, template)


def _sender(comment: Comment, template: str) -> str | None:
    try:
        return check_sender(filled(template, {"user": comment.user, "source": comment.source}))
    except Problem:
        return None  # a guest


def _is_ip(text: str) -> bool:
    try:
        return text.count(".") + text.count(":") > 1 and bool(ip_address(text))
    except ValueError:
        return False


def plain_text(html: str) -> str:
    """What a reader saw, with each link's address spelled out."""
    reader = _TextReader()
    # The parser raises on a "<![" that it does not know, and drops an unfinished "&name" at the very end.
    reader.feed(html.replace("<![", "&lt;![") + "\n")
    reader.close()
    lines = (line.rstrip() for line in "".join(reader.parts).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


class _TextReader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._link: tuple[str, int] | None = None  # an open link's address, and where its text starts
        self._unseen = self._broken = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._unseen = tag in self.CDATA_CONTENT_ELEMENTS
        self._broken = tag in _LINES
        if tag == "a":
            self._link = dict(attrs).get("href") or "", len(self.parts)
        elif tag == "img":
            self.parts.append(dict(attrs).get("alt") or dict(attrs).get("src") or "")
        elif tag in _BLOCKS or (
            tag in _LINES and (tag == "br" or not "".join(self.parts[-1:]).endswith("\n"))
        ):
            self.parts.append("\n\n" if tag in _BLOCKS else "\n")
        elif tag in ("td", "th"):
            self.parts.append(" ")

    def handle_endtag(self, tag: str) -> None:
        self._unseen = False
        if tag in _BLOCKS:
            self.parts.append("\n\n")
        elif tag == "a" and self._link:
            (address, start), self._link = self._link, None
            if address.startswith(("http://", "https://")):
                text = "".join(self.parts[start:]).strip()
                # Disqus shows a long address by its start and three dots.
                is_address = address.partition("//")[2].startswith(text.rstrip(".…").split("//", 1)[-1])
                is_address &= not text or "." in text
                self.parts[start:] = [address if is_address else f"{text} ({address})"]

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self.parts.append(data.removeprefix("\n") if self._broken else data)
        self._broken = False
