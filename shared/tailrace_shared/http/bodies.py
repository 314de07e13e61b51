"""What kind of message a published body is, from its Content-Type and its bytes."""

import codecs
import re
from base64 import b64decode
from contextlib import suppress
from functools import lru_cache

import msgspec
from werkzeug.http import parse_options_header

from tailrace_shared.config.limits import Limits
from tailrace_shared.model import jsontext, records, verbatim
from tailrace_shared.model.names import RESERVED_EVENTS
from tailrace_shared.model.problems import Problem
from tailrace_shared.model.records import BINARY, JSON, TEXT
from tailrace_shared.model.text import BOM
from tailrace_shared.model.verbatim import Verbatim

_GUESS = b"?"
_CHARSETS = ("utf-16", "utf-32", "iso8859", "cp125", "shift_jis", "euc", "gb", "big5", "koi8")
# Outside text/*, the subtype's last word tells text, as in application/atom+xml or application/x-yaml.
_TEXTUAL = re.compile(
    r"text/.*|application/(.*[-+.])?"
    r"(xml|xml-dtd|yaml|toml|csv|json|json5|jsonl|jsonlines|ndjson|json-seq|javascript|ecmascript"
    r"|graphql|sql|sh|jwt|text)"
)


def classify(content_type: bytes, body: bytes, limits: Limits) -> tuple[bytes, bytes]:
    """Return the record's kind and the body to store."""
    kind, charset = _declared(content_type)
    if kind == BINARY:
        return BINARY, body
    if kind == JSON:
        return JSON, _json(jsontext.as_utf8(body, charset), limits)
    if kind == _GUESS:
        try:
            return JSON, _json(jsontext.as_utf8(body), limits)
        except Problem as problem:
            if problem.code != "bad_json":
                raise
    try:
        if charset is not None:
            return TEXT, body.decode(charset).encode()
        if not body.isascii():
            body.decode()
    except UnicodeError:
        return BINARY, body
    return TEXT, body.removeprefix(BOM)


def keeping_type(content_type: bytes, body: bytes, limits: Limits) -> tuple[bytes, bytes, bytes]:
    """As `classify`, with a label for the Content-Type. The body stays as sent, unless it is mended."""
    kind, stored = classify(content_type, body, limits)
    if stored == body or (kind == JSON and stored == body.strip()):
        return kind, body, _type_label(content_type)
    return kind, stored, _type_label(content_type and content_type.partition(b";")[0] + b"; charset=utf-8")


@lru_cache(maxsize=64)
def _type_label(content_type: bytes) -> bytes:
    try:
        return verbatim.labels(content_type.decode("latin-1") or None)
    except Problem:
        return b""  # /v1 refuses no Content-Type


def to_record(
    message: Verbatim, limits: Limits, sender: str | None = None, info: bytes | None = None
) -> bytes:
    """A record whose body comes back byte for byte. Only a bad label raises, never the body."""
    content_type, event = message.content_type, message.event or None
    reserved = event if event in RESERVED_EVENTS else None
    labels = records.labels(None if reserved else event, sender, info) + verbatim.labels(
        None if content_type is None else content_type.decode("latin-1"), reserved, message.event_id or None
    )
    return records.pack(_kind_unchanged(content_type or b"", message.body, limits), message.body, labels)


def _kind_unchanged(content_type: bytes, body: bytes, limits: Limits) -> bytes:
    """The kind that `classify` would give, if the bytes allow it as they are; or else text, or binary."""
    kind, charset = _declared(content_type)
    if kind == BINARY:
        return BINARY
    try:
        text = body.decode()
        if charset is not None and body.decode(charset) != text:
            return BINARY  # the bytes are UTF-8 only by chance
    except UnicodeError:
        return BINARY
    if kind != TEXT:
        with suppress(msgspec.DecodeError, RecursionError, Problem):
            jsontext.ANY_VALUE.decode(body)
            jsontext.check_depth(body, limits.json_depth)
            return JSON
    return TEXT


def from_value(data: bytes, encoding: str | None, limits: Limits) -> tuple[bytes, bytes]:
    """As `classify`, for the `data` of a batch item or a command, which is known to be valid JSON."""
    if encoding is None:
        kind = JSON
        if data.startswith(b'"'):
            kind, data = TEXT, msgspec.json.decode(data, type=str).encode()
        else:
            jsontext.check_depth(data, limits.json_depth)
    elif encoding.lower() == "base64":
        try:
            kind, data = BINARY, b64decode(msgspec.json.decode(data, type=str), validate=True)
        except (msgspec.ValidationError, ValueError):
            raise Problem("bad_request", "with this encoding, data must be a base64 string") from None
    else:
        raise Problem("bad_request", 'the only encoding is "base64"')
    if len(data) > limits.message_bytes:
        raise Problem(
            "too_large", f"the message is {len(data)} bytes, and the limit is {limits.message_bytes}"
        )
    return kind, data


def _json(body: bytes, limits: Limits) -> bytes:
    value = bytes(jsontext.decode(jsontext.ANY_VALUE, body, "the body"))
    jsontext.check_depth(value, limits.json_depth)
    return value


@lru_cache(maxsize=64)
def _declared(content_type: bytes) -> tuple[bytes, str | None]:
    """The kind that a Content-Type promises, and its charset unless that reads as UTF-8."""
    # Werkzeug is slow on thousands of parameters, and drops one that has a space beside its `=`.
    media, parameters = parse_options_header(content_type[:1024].decode("latin-1").lower().replace(" ", ""))
    charset = None
    with suppress(LookupError, ValueError):  # an unknown charset, or none, reads as UTF-8
        if (known := codecs.lookup(parameters["charset"]).name).startswith(_CHARSETS):
            charset = known
    if media == "application/json" or media.endswith("+json"):
        return JSON, charset
    if media in ("", "application/x-www-form-urlencoded"):  # the second is what `curl -d` says
        return _GUESS, charset
    if _TEXTUAL.fullmatch(media):
        return TEXT, charset
    return BINARY, None
