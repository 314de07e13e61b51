"""JSON handled as text. Users' values are checked but never rebuilt, so big numbers stay as written."""

import re
from itertools import accumulate
from typing import TypeVar

import msgspec

from .problems import Problem
from .text import BOM, encoding_of

T = TypeVar("T")

ANY_VALUE = msgspec.json.Decoder(msgspec.Raw)
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"')
_ESCAPE = re.compile(rb"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_STEP = dict(zip(b"[{]}", (1, 1, -1, -1), strict=True))
_UNICODE_BREAKS = [(char.encode(), b"\\u%04x" % ord(char)) for char in "\x85\u2028\u2029"]


def decode(decoder: msgspec.json.Decoder[T], text: bytes, what: str, misshapen: str = "bad_request") -> T:
    """Decode `text`, or say what is wrong with `what`. A wrong shape gets the code `misshapen`."""
    try:
        if not text.isascii():
            text.decode()  # msgspec does not check the bytes of a value that it skips or leaves raw
        return decoder.decode(text)
    except msgspec.ValidationError as error:
        raise Problem(misshapen, f"{what}: {str(error)[:200]}") from None
    except msgspec.DecodeError as error:
        if (mended := _without_half_characters(text)) != text:
            return decode(decoder, mended, what, misshapen)
        raise Problem("bad_json", f"{what} is not valid JSON: {error}") from None
    except UnicodeDecodeError as error:
        raise Problem("bad_json", f"{what} is not UTF-8 (byte {error.start})") from None
    except RecursionError:
        raise Problem("too_deep", f"{what} is nested too deeply") from None


def _without_half_characters(text: bytes) -> bytes:
    """JavaScript writes half a surrogate pair when text is cut inside an emoji. It becomes U+FFFD."""
    if b"\\ud" not in text and b"\\uD" not in text:
        return text
    return _ESCAPE.sub(lambda match: rb"\ufffd" if match[1] else match[0], text)


def check_depth(valid: bytes, limit: int) -> None:
    if len(valid) > 2 * limit and valid.count(b"[") + valid.count(b"{") > limit:
        brackets = _STRING.sub(b"", valid).translate(None, _NOT_BRACKETS)
        if (depth := max(accumulate(map(_STEP.__getitem__, brackets)), default=0)) > limit:
            raise Problem("too_deep", f"the JSON is nested {depth} deep, and the limit is {limit}")


def one_line(valid: bytes) -> bytes:
    """The same value with nothing that any line reader takes for a line break."""
    # In valid JSON, CR and LF stand only between values, and the others only inside strings.
    valid = valid.replace(b"\n", b"").replace(b"\r", b"")
    if not valid.isascii():
        for raw, escaped in _UNICODE_BREAKS:
            valid = valid.replace(raw, escaped)
    return valid


def encode(value: object) -> bytes:
    return one_line(msgspec.json.encode(value))


def as_utf8(text: bytes, charset: str | None = None) -> bytes:
    """JSON text as plain UTF-8. A byte order mark of UTF-16 overrides the declared `charset`."""
    if charset is None and text < b"\x80":  # the usual case: it starts with ASCII, so it has no mark
        return text
    if encoding_of(text) == "utf-16":
        charset = "utf-16"
    if charset is not None:
        try:
            text = text.decode(charset).encode()
        except UnicodeError:
            raise Problem("bad_json", f"the body is not valid {charset}") from None
    return text.removeprefix(BOM)
