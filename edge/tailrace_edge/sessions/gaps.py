"""Telling a gap in a protocol that has no word for one, in places that its clients ignore."""

from collections.abc import Sequence

import msgspec
from websockets.frames import Opcode

from tailrace_shared.http.websocket.frames import frame
from tailrace_shared.model.events import Event


class _Gap(msgspec.Struct):
    missed: int | None


def _missed(gaps: Sequence[Event]) -> bytes:
    counts = [msgspec.json.decode(gap.json, type=_Gap).missed for gap in gaps]
    return b"unknown" if None in counts else b"%d" % sum(filter(None, counts))


def gap_line(gaps: Sequence[Event]) -> bytes:
    return b"Tailrace-Gap: %b\r\n" % _missed(gaps) if gaps else b""


def gap_pong(gap: Event) -> bytes:
    return frame(b"gap: %b" % _missed([gap]), 0x80 | Opcode.PONG)
