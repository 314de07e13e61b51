"""A signal: the event that subscribers get, and the parcel that carries it between processes."""

from msgspec import Struct

from . import jsontext, records
from .problems import Problem

SIGNAL_BYTES = 4096  # of its data


class Signal(Struct, gc=False):
    channel: bytes
    json: bytes
    origin: bytes = b""  # names the connection that sent it, for the worker that has that connection
    key: bytes = b""  # a digest of its idempotency key and itself, under which a repeat is not sent

    def parcel(self) -> bytes:
        """It has no line break, so a release without signals cannot take it for a notice."""
        return b"\0".join((b"signal", self.origin, self.channel, self.json))


def opened(parcel: bytes) -> Signal | None:
    parts = parcel.split(b"\0")
    return Signal(parts[2], parts[3], parts[1]) if len(parts) == 4 and parts[0] == b"signal" else None


def signal(
    channel: str, event: str | None, sender: str | None, info: bytes | None, kind: bytes, body: bytes
) -> Signal:
    if len(body) > SIGNAL_BYTES:
        raise Problem("too_large", f"the signal is {len(body)} bytes, and the limit is {SIGNAL_BYTES}")
    fields = records.labels(named(event), sender, info) + records.KINDS[kind].event_fields(body)
    return Signal(channel.encode(), b'{"type":"signal","channel":%b%b}' % (jsontext.encode(channel), fields))


def named(event: str | None) -> str:
    if not event:
        raise Problem("bad_event", "a signal needs an event name, such as typing")
    return event
