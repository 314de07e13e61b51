"""The commands that a WebSocket client sends, and their answers."""

from typing import get_args

import msgspec
from msgspec import Raw, Struct

from tailrace_shared.config.limits import Limits
from tailrace_shared.model import jsontext
from tailrace_shared.model.cursors import start_in
from tailrace_shared.model.positions import NOW, Last, Start
from tailrace_shared.model.problems import Problem, quoted
from tailrace_shared.model.text import BOM
from tailrace_shared.telemetry import metrics

from .formats import without_markup

NO_REF = b"null"
REF_BYTES = 256


class Subscribe(Struct):
    channel: str
    after: str | int | None = None
    last: int | None = None

    def start(self, limits: Limits) -> Start:
        if self.last is not None and not 0 <= self.last <= limits.last_messages:
            raise Problem("bad_parameter", f"last must be a whole number from 0 to {limits.last_messages}")
        start = None if self.after in (None, "") else start_in(str(self.after), self.channel)
        return start or (Last(self.last) if self.last else NOW)


class Unsubscribe(Struct):
    channel: str


class Publish(Struct):
    channel: str
    data: Raw
    encoding: str | None = None
    event: str | None = None
    key: str | None = None


class Edit(Struct):
    channel: str
    target: str
    data: Raw
    encoding: str | None = None
    key: str | None = None


class Retract(Struct):
    channel: str
    target: str


class Signal(Struct):
    channel: str
    event: str
    data: Raw = Raw(b"null")
    encoding: str | None = None


class Token(Struct):
    token: str


Command = Subscribe | Unsubscribe | Publish | Edit | Retract | Signal | Token


class _Envelope(Struct):
    op: Raw = Raw(b"null")
    ref: Raw = Raw(NO_REF)


_ENVELOPE = msgspec.json.Decoder(_Envelope)
_OPS: dict[str, msgspec.json.Decoder[Command]] = {
    kind.__name__.lower(): msgspec.json.Decoder(kind) for kind in get_args(Command)
}
_AS_WRITTEN = {jsontext.encode(op): decoder for op, decoder in _OPS.items()}


def parse(message: bytes | None) -> tuple[bytes, Command | Problem]:
    """A message's `ref`, as JSON, and the command or what is wrong with it."""
    ref = NO_REF
    try:
        if message is None:
            raise Problem("bad_command", "a command is JSON in a text frame, and this frame is binary")
        message = message.removeprefix(BOM)
        envelope = jsontext.decode(_ENVELOPE, message, "the command", "bad_command")
        written, op = bytes(envelope.ref), bytes(envelope.op)
        if len(written) > REF_BYTES:
            raise Problem("bad_command", f"ref is longer than {REF_BYTES} bytes")
        ref = written if written.isdigit() else jsontext.one_line(written)
        decoder = _AS_WRITTEN.get(op) or _decoder_of(op.decode())
        return ref, jsontext.decode(decoder, message, "the command", "bad_command")
    except Problem as problem:
        return ref, problem


def _decoder_of(op: str) -> msgspec.json.Decoder[Command]:
    """`op` is JSON, in any case and with any escapes."""
    decoder = _OPS.get(msgspec.json.decode(op).lower()) if op.startswith('"') else None
    if decoder is None:
        raise Problem("bad_command", f"op is {quoted(op)}, and must be one of {', '.join(_OPS)}")
    return decoder


def ok(ref: bytes, message_id: str | None = None) -> bytes:
    extra = b"" if message_id is None else b',"id":' + jsontext.encode(message_id)
    return without_markup(b'{"type":"ok","ref":%b%b}' % (ref, extra))


def held(ref: bytes) -> bytes:
    return without_markup(b'{"type":"ok","ref":%b,"held":true}' % ref)


def error(ref: bytes, problem: Problem) -> bytes:
    metrics.REFUSALS.add(1, problem.code)
    fields = jsontext.encode(problem.fields())[1:]
    return without_markup(b'{"type":"error","ref":%b,%b' % (ref, fields))
