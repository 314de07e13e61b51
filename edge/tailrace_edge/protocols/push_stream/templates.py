"""A message template, with the escaping that each of its tokens needs where it stands."""

import json
import re

from msgspec import Struct

from . import escaping, tags
from .contexts import Context
from .escaping import Escape

_TOKEN = re.compile(r"~(id|channel|text|size|tag|time|event-id|event-type)~")
_PAGE_TYPE = re.compile(r"html|svg", re.IGNORECASE)
_SCRIPT_TYPE = re.compile(r"(java|ecma)script", re.IGNORECASE)
_CALL = re.compile(r"\s*[\w.$]+\(.*\)[;\s]*", re.DOTALL)
_OBJECT = re.compile(r"""\s*(\[\s*)?\{\s*(["']|[\w$]+\s*:)""")
_SCRIPT_TAG = re.compile(r"<(/?)script\b", re.IGNORECASE)


class Message(Struct, gc=False):
    id: int
    channel: bytes
    text: bytes
    second: int
    event_id: bytes = b""
    event_type: bytes = b""


class Template:
    def __init__(self, text: str, context: Context) -> None:
        *pieces, last = _TOKEN.split(text)
        self._steps: list[tuple[bytes, str, Escape]] = []  # text, then a token
        for literal, token in zip(pieces[::2], pieces[1::2], strict=True):
            context.read(literal)
            alone = context.state == "markup" and text.strip() == "~text~"
            escape = escaping.as_page if alone else context.escape()
            self._steps.append((context.sealed(literal).encode(), token, escape))
        self._last = last.encode()
        texts = [escape for _, token, escape in self._steps if token == "text"]
        self.keeps_lines = escaping.unchanged in texts or escaping.in_markup in texts

    def parts(self, message: Message) -> list[bytes]:
        """The filled template, split where its tags go, since those may differ from client to client."""
        parts: list[bytes] = []
        pieces: list[bytes] = []
        for literal, token, escape in self._steps:
            if token == "text":
                pieces += (literal, escape(message.text))
            elif token == "id":
                pieces += (literal, b"%d" % message.id)
            elif token == "channel":
                pieces += (literal, escape(message.channel))
            elif token == "time":
                pieces += (literal, tags.date(message.second))
            elif token == "tag":
                parts.append(b"".join([*pieces, literal]))
                pieces = []
            elif token == "size":
                pieces += (literal, b"%d" % len(message.text))
            else:
                pieces += (literal, escape(message.event_id if token == "event-id" else message.event_type))
        return [*parts, b"".join([*pieces, self._last])]


def opening_context(header: str, template: str, content_type: str) -> Context:
    """What a reader is in the middle of when a message begins."""
    in_page = bool(_PAGE_TYPE.search(content_type))
    scripts = _SCRIPT_TAG.findall(header)
    if scripts and not scripts[-1]:  # the header leaves one open
        return Context("code", in_script=True, in_page=True)
    if _SCRIPT_TYPE.search(content_type) or _CALL.fullmatch(template):
        return Context("code", in_script=True, in_page=in_page)
    if _is_json(template) or (_OBJECT.match(template) and (in_page or template.rstrip().endswith("}"))):
        return Context("code", in_page=in_page)
    return Context("markup" if in_page else "plain", in_page=in_page)


def _is_json(template: str) -> bool:
    try:
        value = json.loads(_TOKEN.sub("0", template).rstrip().removesuffix(","), strict=False)
    except ValueError:
        return False
    return isinstance(value, dict | list | str)
