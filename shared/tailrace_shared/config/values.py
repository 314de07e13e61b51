"""Settings as people write them: "30d", "1 MiB", "Anyone". Each reader raises ValueError with the fix."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from difflib import get_close_matches
from unicodedata import normalize
from urllib.parse import urlsplit

from tailrace_shared.model.names import check_pattern

_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_AMOUNT = re.compile(r"([0-9]+(?:\.[0-9]+)?)\s*([a-z]*)")
# Redis's Lua prints 14 digits of a number, and adds these values to times and offsets.
_MOST = 10**13


def nearest(word: str, valid: Iterable[str]) -> str:
    return get_close_matches(normalize("NFKC", word).lower(), list(valid), n=1, cutoff=0)[0]


def text(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError("it must be text in quotes")
    return value


def pattern(value: object) -> str:
    return check_pattern(text(value))


def count(value: object) -> int:
    if isinstance(value, str) and value.strip().isdecimal():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or not 0 < value <= _MOST:
        raise ValueError("it must be a whole number above 0")
    return value


def count_or_zero(value: object) -> int:
    try:
        return 0 if str(value).strip() == "0" else count(value)
    except ValueError:
        raise ValueError("it must be a whole number, 0 or more") from None


def duration(value: object) -> int:
    """In milliseconds."""
    return _amount(value, _MS, 'it must be a time above 0 such as "30d", in s, m, h, d or w')


def size(value: object) -> int:
    return _amount(value, _BYTES, 'it must be a number of bytes above 0, or a size such as "512KiB"')


def spell_duration(ms: int) -> str:
    unit = next(unit for unit in ("d", "h", "m", "s", "ms") if ms % _MS[unit] == 0)
    return f"{ms // _MS[unit]}{unit}"


def spell_size(size: int) -> str:
    units = "GiB", "GB", "MiB", "MB", "KiB", "KB", "B"
    unit = next(unit for unit in units if size % _BYTES[unit.lower()] == 0)
    return f"{size // _BYTES[unit.lower()]}{unit}"


def _amount(value: object, units: dict[str, int], fix: str) -> int:
    match = _AMOUNT.fullmatch(str(value).strip().lower())
    if match is None or match[2] not in units or not 1 <= float(match[1]) * units[match[2]] <= _MOST:
        raise ValueError(fix)
    return round(float(match[1]) * units[match[2]])


def http_url(value: object) -> str:
    with suppress(ValueError):  # its text may quote a piece of a password
        parts = urlsplit(url := text(value).strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ValueError("it must be a URL that starts with http:// or https://, with a valid host and port")


def one_of(*words: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        word = str(value).strip().lower()
        if word not in words:
            valid = ", ".join(f'"{valid}"' for valid in words)
            if close := get_close_matches(word, words, n=1):  # a wild guess would turn "delete" into "edit"
                raise ValueError(f'did you mean "{close[0]}"? It must be one of {valid}')
            raise ValueError(f"it must be one of {valid}")
        return word

    return read


def list_of(reader: Callable[[object], object]) -> Callable[[object], tuple[object, ...]]:
    """A single value counts as a list of one."""
    return lambda value: tuple(map(reader, value if isinstance(value, list) else [value]))


def switch(value: object) -> bool:
    return one_of("true", "false", "on", "off")(value) in ("true", "on")


def unless(word: str, reader: Callable[[object], object]) -> Callable[[object], object]:
    """Like `reader`, but `word` stands for no limit."""

    def read(value: object) -> object:
        try:
            return None if str(value).strip().lower() == word else reader(value)
        except ValueError as error:
            raise ValueError(f'{error}, or "{word}"') from None

    return read
