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
_QUOTES = ('"', "'", "`")
_ESCAPED = re.compile(r"\\(?:[nrt]|(.))", re.DOTALL)
_HANDLER = re.compile(r"""\s(on\w+\s*=\s*["']|[\w:-]+\s*=\s*["'](?=\s*javascript:))""", re.IGNORECASE)
_OPEN_TAG = re.compile(r"<(?=[/!]?[\w-]*\Z)")


class Context(Struct):
    state: str  # "plain", "markup", "tag" or "code"
    in_script: bool = False  # the code is JavaScript, and not JSON
    in_page: bool = False  # a browser may take the bytes for HTML
    polled: bool = False
    one_line: bool = False
    _opener: str = ""  # of the string or comment that we are in
    _in_handler: bool = False  # that string is an attribute that holds a script
    _inner: "Context | None" = None  # follows that string's content, which may itself be JSON or a script
    _depth: int | None = None  # of braces, in an object that stands in plain text

    def escape(self) -> Escape:
        """For a token that stands here."""
        inner = self._inner if self._inner is not None and self._inner.state == "code" else None
        if self._in_handler or (self.state == "tag" and inner is not None and inner._opener):
            return escaping.in_handler
        if self.state != "code":
            plain = {"plain": escaping.unchanged, "markup": escaping.in_markup, "tag": escaping.in_tag}
            return plain[self.state]
        in_page = self.in_page or self.in_script
        if not self._opener:
            return escaping.as_value(in_page, self.polled, self.one_line)
        if self._opener in _CLOSERS:
            return escaping.in_comment
        escape = escaping.in_string(self._opener, self.in_script, in_page, self.polled)
        return escape if inner is None else escaping.nested(inner.escape(), escape)

    def sealed(self, literal: str) -> str:
        """The text just read, without an unfinished escape or tag that a token could finish."""
        if self.state != "code" or not self._opener:
            return literal
        if (len(literal) - len(literal.rstrip("\\"))) % 2:
            return literal + "\\"
        return _OPEN_TAG.sub(r"\\u003c", literal) if self.in_script else literal

    def read(self, text: str) -> None:
        at = opened_at = 0
        handlers = {match.end() for match in _HANDLER.finditer(text)}
        while (match := self._next().search(text, at)) is not None:
            at, opener = match.end(), self._opener
            self._take(match[0].lower())
            if self._opener != opener:
                self._in_handler, opened_at = self.state == "tag" and at in handlers, at
                self._inner = Context("plain") if self._opener in _QUOTES else None
        if self._inner is not None:
            self._inner.read(_ESCAPED.sub(lambda match: match[1] or " ", text[opened_at:]))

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
