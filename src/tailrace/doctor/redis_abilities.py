"""Whether a Redis does all that Tailrace asks of it."""

from collections.abc import Iterator

from tailrace.doctor.findings import Finding, Verdict, judged
from tailrace_shared.streams.diagnosis.trials import ARGUMENTS, Trials

_ANOTHER = "use a service or a tier that allows this: see docs/run/redis.md"
_FOR_KEYS = "and the keys and channels under --prefix"


def judge_trials(trials: Trials) -> Iterator[Finding]:
    if trials.scripts:
        fix = f"allow this user `+eval` {_FOR_KEYS}, or {_ANOTHER}"
        yield Finding("commands", "fail", f"a script is refused: {trials.scripts}", fix)
        return
    if trials.denied:
        rights = " ".join(f"+{name}" for name in trials.denied)
        fix = f"add `{rights}` to this user's ACL, {_FOR_KEYS}"
        yield Finding("commands", "fail", f"not allowed: {', '.join(trials.denied)}", fix)
    else:
        yield Finding("commands", "ok", "all are allowed")
    yield from _outcome("TIME and INFO in a script", trials.time_and_info)
    yield from _outcome(f"a call with {ARGUMENTS:,} arguments", trials.long_call)
    if trials.across_slots is not None:
        found = "refused, so each partition is called by itself" if trials.across_slots else "works"
        yield Finding("a script across slots", "ok", found)
    slower = f"none is needed, but each message takes edges a second round trip; to spare that, {_ANOTHER}"
    yield from _outcome("undeclared keys in a script", trials.undeclared_keys, slower, "warn")
    yield from _outcome("a blocking read", trials.blocking_read)
    if trials.pub_sub and trials.pub_sub.startswith("OOM"):
        yield Finding("Pub/Sub", "warn", "not checked: Redis is full", "raise maxmemory")
    else:
        yield from _outcome("Pub/Sub", trials.pub_sub)


def _outcome(
    check: str, refusal: str | None, fix: str = _ANOTHER, otherwise: Verdict = "fail"
) -> Iterator[Finding]:
    if refusal is not None:
        yield judged(check, not refusal, refusal or "works", fix, otherwise)
