"""What a check finds."""

from typing import Literal

from msgspec import Struct

Verdict = Literal["ok", "warn", "fail"]


class Finding(Struct, frozen=True):
    """`fail` is a fault that refuses clients or loses messages. `warn` is a risk, or could not be checked."""

    check: str
    verdict: Verdict
    found: str
    fix: str = ""


def judged(check: str, passed: bool, found: str, fix: str, otherwise: Verdict = "fail") -> Finding:
    return Finding(check, "ok", found) if passed else Finding(check, otherwise, found, fix)


def in_bytes(size: int) -> str:
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.1f} MiB"
