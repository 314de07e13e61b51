"""Following an operator's template as its reader will, to learn how text must be escaped at each point."""

import re

from msgspec import Struct

from . import escaping
from .escaping import Escape

_OBJECT = r"""\{\s*(?:"[^"]*"|'[^']*'|[\w$]+)\s*:"""
# What changes the state, in each state.
_IN_PLAIN = re.compile(rf"<script\b|(?={_OBJECT})", re.IGNORECASE)
_IN_MARKUP = re.compile(r"<script\b|<(?=[a-z/]|\Z)", re.IGNORECASE)
_IN_TAG = re.compile(r"""[>"']""")
_IN_CODE = re.compile(r"""</script\b|//|/\*|[{}"'`]""", re.IGNORECASE)
_CLOSERS = {"//": r"[\r\n]", "/*": r"\*/"}
_OPEN_TAG = re.compile(r"<(?=[/!]?[\w-]*\Z)")


class Context(Struct):
    state: str  # "plain", "markup", "tag" or "code"
    in_script: bool = False  # the code is JavaScript, and not JSON
    in_page: bool = False  # a browser may take the bytes for HTML
    polled: bool = False
    one_line: bool = False
    _opener: str = ""  # of the string or comment that we are in
    _depth: int | None = None  # of braces, in an object that stands in plain text

    def escape(self) -> Escape:
        """For a token that stands here."""
        if self.state != "code":
            plain = {"plain": escaping.unchanged, "markup": escaping.in_markup, "tag": escaping.in_tag}
            return plain[self.state]
        in_page = self.in_page or self.in_script
        if not self._opener:
            return escaping.as_value(in_page, self.polled, self.one_line)
        if self._opener in _CLOSERS:
            return escaping.in_comment
        return escaping.in_string(self._opener, self.in_script, in_page, self.polled)

    def sealed(self, literal: str) -> str:
        """The text just read, without an unfinished escape or tag that a token could finish."""
        if self.state != "code" or not self._opener:
            return literal
        if (len(literal) - len(literal.rstrip("\\"))) % 2:
            return literal + "\\"
        return _OPEN_TAG.sub(r"\\u003c", literal) if self.in_script else literal

    def read(self, text: str) -> None:
        at = 0
        while (match := self._next().search(text, at)) is not None:
            at = match.end()
            self._take(match[0].lower())

    def _next(self) -> re.Pattern[str]:
        if not (opener := self._opener):
            return {"plain": _IN_PLAIN, "markup": _IN_MARKUP, "tag": _IN_TAG, "code": _IN_CODE}[self.state]
        if self.state == "tag":
            return re.compile(opener)
        return re.compile(r"</script\b|" + _CLOSERS.get(opener, rf"\\.|{opener}"), re.IGNORECASE | re.DOTALL)

    def _take(self, found: str) -> None:
        if found == "</script":
            if self.in_script and self.in_page:
                self.state, self.in_script, self._opener = "tag", False, ""
        elif self._opener:
            self._opener = self._opener if found.startswith("\\") else ""
        elif found in ("<", "<script"):
            self.state, self.in_script, self.in_page = "tag", found != "<", True
        elif found == ">":
            self.state = "code" if self.in_script else "markup"
        elif not found:
            self.state, self._depth = "code", 0
        elif found not in "{}":
            self._opener = found
        elif self._depth is not None:
            self._depth += 1 if found == "{" else -1
            if not self._depth:
                self.state, self._depth = "plain", None
