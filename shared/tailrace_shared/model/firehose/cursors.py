"""The firehose's cursor: a position in each partition, as `f` and base64 of varints and their checksum.

Each time is written as its distance from the one before, so a partition usually takes 3 to 10 characters.
"""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from binascii import crc32
from collections.abc import Sequence
from itertools import accumulate

from tailrace_shared.model.positions import Position
from tailrace_shared.model.problems import Problem, quoted

BEFORE_ALL = Position(0, 1)  # in no firehose, so whoever reads on from it gets a gap
_CURSOR = re.compile(r"f([A-Za-z0-9_-]{8,32000})")
_LATEST_MS = 2**50  # as in lua/firehose.lua


def encode(positions: Sequence[Position]) -> str:
    data, before = bytearray(), 0
    for at in positions:
        step, before = at.ms - before, at.ms
        for number in (2 * abs(step) + (step < 0), at.n):
            while number > 127:
                data.append(128 | number & 127)
                number >>= 7
            data.append(number)
    return "f" + urlsafe_b64encode(data + crc32(data).to_bytes(4)).decode().rstrip("=")


def decode(cursor: str, partitions: int) -> list[Position]:
    """A cursor for another number of partitions is from before a move, and its reader gets a gap."""
    try:
        numbers = _numbers(cursor.strip())
        times = accumulate(-(step // 2) if step % 2 else step // 2 for step in numbers[::2])
        positions = [Position(ms, n) for ms, n in zip(times, numbers[1::2], strict=True)]
        if not positions or not all(0 <= at.ms <= _LATEST_MS and 0 < at.n < 2**61 for at in positions):
            raise ValueError
    except ValueError:
        raise Problem(
            "bad_cursor", f"{quoted(cursor)} is not a cursor of the firehose, or is cut short or altered"
        ) from None
    return positions if len(positions) == partitions else [BEFORE_ALL] * partitions


def _numbers(cursor: str) -> list[int]:
    if (match := _CURSOR.fullmatch(cursor)) is None:
        raise ValueError
    data = urlsafe_b64decode(match[1] + "==")
    if crc32(data[:-4]).to_bytes(4) != data[-4:]:
        raise ValueError
    numbers, number, shift = [], 0, 0
    for byte in data[:-4]:
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            numbers.append(number)
            number = shift = 0
    return numbers
