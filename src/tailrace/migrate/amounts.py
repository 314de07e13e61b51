"""Times, sizes and counts as nginx writes them, and as our config does."""

import re

from .directives import Directive
from .report import NotCarried

_DAY = 86_400_000
_OUR_MS = {"d": _DAY, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_MS = {"y": 365 * _DAY, "M": 30 * _DAY, "w": 7 * _DAY, "": 1000, **_OUR_MS}
_BYTES = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}
_TIME = r"([0-9]{1,12})(ms|[yMwdhms]|) *"


def milliseconds(directive: Directive, text: str) -> int:
    if not re.fullmatch(f"(?>{_TIME})+", text):
        raise NotCarried(directive, "its value is not a time such as 30s or 1h30m")
    return sum(int(number) * _MS[unit] for number, unit in re.findall(_TIME, text))


def size(directive: Directive, text: str) -> int:
    if (found := re.fullmatch(r"([0-9]{1,15})([kmg]?)", text.lower())) is None:
        raise NotCarried(directive, "its value is not a size such as 32k")
    return int(found[1]) * _BYTES[found[2]]


def count(directive: Directive, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,12}", text):
        raise NotCarried(directive, "its value is not a whole number")
    return int(text)


def switch(directive: Directive, text: str) -> bool:
    if text.lower() not in ("on", "off"):
        raise NotCarried(directive, "its value is neither on nor off")
    return text.lower() == "on"


def spelled_time(ms: int) -> str:
    return next(f"{ms // each}{unit}" for unit, each in _OUR_MS.items() if ms % each == 0)


def spelled_size(count: int) -> str | int:
    units = (("MiB", 2**20), ("KiB", 2**10))
    return next((f"{count // each}{unit}" for unit, each in units if count % each == 0), count)
