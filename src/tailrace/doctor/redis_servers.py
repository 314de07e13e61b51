"""Whether each Redis server is fit to hold the log."""

from collections.abc import Iterator
from typing import Any

from tailrace.doctor.findings import Finding, in_bytes, judged
from tailrace_shared.connections.address import RedisAddress
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.connections.primary import unexpected_mode
from tailrace_shared.streams.diagnosis import Needs, Report, Trial, survey

_NODE_BYTES = 512
_FILLING, _FULL = 0.8, 0.95  # of maxmemory
_REACH = "start it, or correct --redis, --redis-ca and TAILRACE_REDIS_PASSWORD"
_ANOTHER = "use a service or a tier that allows this: see docs/run/redis.md"
_FOR_KEYS = "and the keys and channels under --prefix"


async def examine_redis(address: RedisAddress, needs: Needs) -> dict[str, list[Finding]]:
    """The findings for each server, under its title."""
    try:
        reports = await survey(address, needs)
    except Unavailable as error:
        return {"Redis": [Finding("connection", "fail", error.cause, _REACH)]}
    return {
        f"Redis {'at' if each.primary else 'replica at'} {each.where}": list(judge(each, address.kind))
        for each in reports
    }


def judge(report: Report, kind: str) -> Iterator[Finding]:
    info = report.info
    if report.trouble:
        yield Finding("connection", "fail" if report.primary else "warn", report.trouble, _REACH)
    elif mode := unexpected_mode(info, kind):
        yield Finding("connection", "fail", f"it runs in {mode} mode", f"start --redis with redis+{mode}://")
    elif report.primary and info.get("role", "master") != "master":
        yield Finding("connection", "fail", "it is a replica", "give --redis the primary, or the Sentinels")
    else:
        yield _version(info)
        policy = info.get("maxmemory_policy", "not told")
        yield judged("eviction", policy == "noeviction", policy, _setting("maxmemory-policy noeviction"))
        yield _persistence(report)
        yield _memory(info)
        yield _node_size(report.settings.get("stream-node-max-bytes"))
        yield from (_trial(trial, refusal, report.denied) for trial, refusal in report.refusals.items())


def _setting(line: str) -> str:
    return f"put `{line}` in redis.conf, and run `CONFIG SET {line}`; on a managed service, use its console"


def _version(info: dict[str, Any]) -> Finding:
    version = str(info.get("redis_version", ""))
    found = f"Valkey {info['valkey_version']}" if "valkey_version" in info else f"Redis {version}"
    major, fix = version.partition(".")[0], "run Redis 7.0 or later, or Valkey"
    return judged("version", major.isdecimal() and int(major) >= 7, found, fix)


def _persistence(report: Report) -> Finding:
    info, check, fix = report.info, "persistence", _setting("appendonly yes")
    if "err" in (info.get("aof_last_write_status"), info.get("rdb_last_bgsave_status")):
        fix = "free space on its disk, or give it the right to write there; its log has the cause"
        return Finding(check, "fail", "its last write to disk failed", fix)
    if info.get("aof_enabled") == 1:
        return Finding(check, "ok", "append-only file")
    if report.settings.get("save") == "":
        return Finding(check, "fail", "none: a restart loses every message", fix)
    return Finding(check, "warn", "no append-only file: a crash loses all since the last snapshot", fix)


def _memory(info: dict[str, Any]) -> Finding:
    used, limit = info.get("used_memory", 0), info.get("maxmemory", 0)
    if not limit:
        found = f"{in_bytes(used)} used, with no limit: it will be killed when the host is full"
        half = info.get("total_system_memory", 0) // 2  # the rest is for the copy that a rewrite makes
        return Finding("memory", "warn", found, _setting(f"maxmemory {max(half, 2 * used) // 2**20 + 1}mb"))
    found = f"{in_bytes(used)} of {in_bytes(limit)} used ({used / limit:.0%})"
    fix = "raise maxmemory, or lower keep_messages and keep_for in the channel rules"
    return judged("memory", used < _FILLING * limit, found, fix, "warn" if used < _FULL * limit else "fail")


def _node_size(value: str | None) -> Finding:
    check, fix = "stream-node-max-bytes", _setting(f"stream-node-max-bytes {_NODE_BYTES}")
    if value is None:
        return Finding(check, "warn", "not checked: CONFIG is not allowed", fix)
    if 0 < int(value) <= _NODE_BYTES:
        return Finding(check, "ok", value)
    return Finding(check, "warn", f"{value}: small channels take several times the memory they need", fix)


def _trial(trial: Trial, refusal: str, denied: list[str]) -> Finding:
    match trial:
        case Trial.SCRIPTS if refusal:
            fix = f"allow this user `+eval` {_FOR_KEYS}, or {_ANOTHER}"
            return Finding(trial, "fail", f"a script is refused: {refusal}", fix)
        case Trial.SCRIPTS:
            found = f"not allowed: {', '.join(denied)}" if denied else "all are allowed"
            rights = " ".join(f"+{name}" for name in denied)
            return judged(trial, not denied, found, f"add `{rights}` to this user's ACL, {_FOR_KEYS}")
        case Trial.ACROSS_SLOTS if refusal:
            return Finding(trial, "ok", "refused, so each partition is called by itself")
        case Trial.NOTICES if refusal:
            fix = (
                f"none is needed, but each message takes edges a second round trip; to spare that, {_ANOTHER}"
            )
            return Finding(trial, "warn", refusal, fix)
        case Trial.PUB_SUB if refusal.startswith("OOM"):
            return Finding(trial, "warn", "not checked: Redis is full", "raise maxmemory")
    return judged(trial, not refusal, refusal or "works", _ANOTHER)
