"""Keeping a publisher's text where the template put it, while changing as little of it as possible."""

import re
from collections.abc import Callable
from functools import cache, partial

import msgspec

Escape = Callable[[bytes], bytes]

# Publishers to the module had to escape for themselves, so a whole escape is left as it is.
_JSON_ESCAPE = rb'\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})'
_SCRIPT_ESCAPE = rb"""\\(?:["'`\\/bfnrt]|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2})"""
_ENDS_SCRIPT = rb"<|\xe2\x80[\xa8\xa9]"  # old browsers end a line at U+2028 and U+2029
_SPLITS_POLL = rb"(?<=\})\{"  # pushstream.js splits a long poll's body there, even inside a string
# In a page in GBK, Big5 or Shift JIS, a backslash after a byte over 127 can be read as part of a character.
_SWALLOWABLE = re.compile(rb"""(?<=[\x80-\xff])\\(["'`$\\])""")
_SHORT = {b"\\": rb"\\", b'"': rb"\"", b"'": rb"\'", b"\n": rb"\n", b"\r": rb"\r", b"\t": rb"\t"}
_BOM = b"\xef\xbb\xbf"
_ANY_JSON = msgspec.json.Decoder(msgspec.Raw)


def _escaped(match: re.Match[bytes]) -> bytes:
    found = match[0]
    if found.startswith(b"\\") and len(found) > 1:
        return found
    return _SHORT.get(found) or b"\\u%04x" % ord(found.decode())


def _escaping(*patterns: bytes) -> Escape:
    return partial(re.compile(b"|".join(patterns)).sub, _escaped) if patterns else unchanged


def _hazards(in_page: bool, polled: bool) -> list[bytes]:
    return [_ENDS_SCRIPT] * in_page + [_SPLITS_POLL] * polled


def _in_any_charset(escape: Escape) -> Escape:
    """Uses escapes that are harmless without their backslash, where that may be swallowed."""
    return lambda text: _SWALLOWABLE.sub(lambda match: b"\\u%04x" % match[1][0], escape(text))


def unchanged(text: bytes) -> bytes:
    return text


@cache
def in_string(quote: str, in_script: bool, in_page: bool, polled: bool) -> Escape:
    whole = _SCRIPT_ESCAPE if in_script or quote != '"' else _JSON_ESCAPE
    ends = b"`$" if quote == "`" else quote.encode()
    escape = _escaping(whole, rb"[\x00-\x1f\\%b]" % ends, *_hazards(in_page, polled))
    return _in_any_charset(escape) if in_page else escape


@cache
def as_value(in_page: bool, polled: bool, one_line: bool) -> Escape:
    """For a token outside quotes: one JSON value stays that value, and anything else becomes a string."""
    quote, defuse = _escaping(rb'[\x00-\x1f\\"]'), _escaping(*_hazards(in_page, polled))

    def escape(text: bytes) -> bytes:
        if not _is_json(value := text.removeprefix(_BOM)):
            return b'"%b"' % defuse(quote(text))
        # In JSON, line breaks are only between tokens, and the hazards only inside strings.
        if one_line:
            value = value.replace(b"\r", b" ").replace(b"\n", b" ")
        return defuse(value.replace(b"\r\n", b"\n") if polled else value)

    return _in_any_charset(escape) if in_page else escape


def nested(inner: Escape, outer: Escape) -> Escape:
    """For JSON or a script inside a string, which is read twice. Text escaped for both stays as it is."""
    return lambda text: outer(inner(re.sub(rb"""\\(["'\\])""", rb"\1", text)).replace(b"\\", rb"\\"))


def in_markup(text: bytes) -> bytes:
    """Ampersands stay, for publishers who escape for themselves."""
    return text.replace(b"<", b"&lt;")


def as_page(text: bytes) -> bytes:
    """For text that is served alone as HTML, often only because that is the site's default type."""
    return text.replace(b"<", rb"\u003c") if b"<" in text and _is_json(text) else in_markup(text)


def in_tag(text: bytes) -> bytes:
    return re.sub(rb"""["'<>\s]""", lambda match: b"&#%d;" % match[0][0], text)


def in_handler(text: bytes) -> bytes:
    """For an attribute that holds a script, where a browser undoes `in_tag` before it runs the script."""
    return re.sub(rb"[^\w\x80-\xff]", lambda match: b"\\u%04x" % match[0][0], text)


def in_comment(text: bytes) -> bytes:
    return re.sub(rb"[^\w .,:%@-]", b" ", text)


def _is_json(text: bytes) -> bool:
    try:
        _ANY_JSON.decode(text)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return False
    return True
