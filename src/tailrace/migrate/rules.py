"""The rules and limits under which everything that nginx took is still taken, and kept as long."""

import re
from collections.abc import Iterator

from tailrace_shared.config.limits import MIB, MOST_MESSAGE_BYTES, Limits
from tailrace_shared.model.names import covers

from . import amounts
from .draft import Draft, Retention
from .variables import as_pattern

# With storing off no newcomer gets these. They let a subscriber that polls or reconnects miss nothing.
UNSTORED = Retention(100, 60_000)
_NCHAN_CHANNELS = 255
_NO_RATE = 1_000_000


def keep_modules_apart(drafts: list[Draft]) -> None:
    """Each module had its own channels. A group puts "/" into a name, which no push stream name can hold."""
    if len({draft.kind for draft in drafts}) > 1:
        for draft in drafts:
            if draft.kind.protocol == "nchan":
                group = draft.keys.get("channel_group")
                draft.keys["channel_group"] = f"nchan:{group}" if group else "nchan"


def add_body_limits(drafts: list[Draft]) -> None:
    """`message_bytes` is the largest that any location takes, so the others say their own."""
    publishers = [draft for draft in drafts if draft.publishes]
    most = max(map(_body_bytes, publishers), default=0)
    for draft in publishers:
        if _body_bytes(draft) < most:
            draft.keys["client_max_body_size"] = amounts.spelled_size(_body_bytes(draft))


def rules(drafts: list[Draft]) -> list[dict[str, object]]:
    """In Nchan a channel took the retention of its latest publisher. Here it has one: the longest."""
    groups = {as_pattern(draft.keys["channel_group"]) for draft in drafts if "channel_group" in draft.keys}
    publishers = [
        (pattern, draft) for draft in drafts if draft.publishes for pattern in _patterns(draft, groups, True)
    ]
    storing = [(pattern, draft) for pattern, draft in publishers if draft.retention.messages != 0]
    kept: dict[str, Retention] = {}
    for pattern in dict.fromkeys(pattern for pattern, _ in storing):
        kept[pattern] = _longest([draft for each, draft in storing if each == pattern], pattern)
    for pattern, draft in publishers:
        group = draft.keys.get("channel_group")
        alike = [each for each, other in storing if bool(other.keys.get("channel_group")) == bool(group)]
        if pattern not in kept and not any(covers(each, pattern) for each in alike):
            kept[pattern] = UNSTORED
    for draft in drafts:
        for pattern in _patterns(draft, groups, False) if draft.keys["role"] != "statistics" else ():
            if not any(covers(each, pattern) for each in kept):
                kept[pattern] = UNSTORED if draft.retention.messages == 0 else draft.retention
    posting = [(pattern, draft) for pattern, draft in publishers if draft.keys["role"] == "pubsub"]
    tables = []
    for pattern in sorted(kept, key=_narrowest_first):
        retention = kept[pattern]
        table: dict[str, object] = {
            "match": pattern,
            "keep_messages": retention.messages or "all",
            "keep_for": amounts.spelled_time(retention.ms),
        }
        if sizes := [_body_bytes(draft) for each, draft in posting if _may_meet(each, pattern)]:
            table["post_bytes"] = amounts.spelled_size(max(sizes))
        tables.append(table)
    return tables or [{"match": "*"}]


def _narrowest_first(pattern: str) -> tuple[bool, int, int]:
    """Groups come first. Whatever covers a pattern has no more text than it, and so comes later."""
    return "/" not in pattern, -len(pattern.replace("*", "")), pattern.count("*")


def _patterns(draft: Draft, groups: set[str], publishing: bool) -> Iterator[str]:
    keys = draft.keys
    channels = (publishing and keys.get("publisher_channel_id")) or keys["channel"]
    group = as_pattern(keys.get("channel_group", ""))
    for template in [channels] if isinstance(channels, str) else channels:
        name = as_pattern(template) + "*" * ("*" in template)  # a name with "*" is stored with a digest
        if draft.kind.protocol == "push-stream":
            name = re.sub(r"\.b[0-9*]+\Z", "", name) or "*"
        names = [f"{group}/{name}"] if group else []
        if not group.strip("*"):  # a group that a request leaves empty is no group
            names.append(name)
            # An ID that would pass for a group's channel gets a slash in front.
            passes = re.search(r"[*/]", name) and any(
                _may_meet(name.lstrip("/"), f"{each}/") for each in groups
            )
            if passes and draft.kind.protocol == "nchan" and not name.startswith("*"):
                names.append(f"/{name}")
        yield from (re.sub(r"\*+", "*", each) for each in names)


def _may_meet(first: str, second: str) -> bool:
    one, other = first.partition("*")[0], second.partition("*")[0]
    return one.startswith(other) or other.startswith(one)


def _longest(drafts: list[Draft], pattern: str) -> Retention:
    counts = [draft.retention.messages for draft in drafts]
    most = None if None in counts else max(filter(None, counts))
    longest = Retention(most, max(draft.retention.ms for draft in drafts))
    for draft in drafts:
        if draft.retention != longest:
            kept = f"{most or 'all'} messages for {amounts.spelled_time(longest.ms)}"
            said = f"other locations publish to {pattern} too, so its rule keeps the most of any: {kept}"
            draft.report.remark(draft.scope.location, said)
    return longest


def _body_bytes(draft: Draft) -> int:
    # The push stream module's WebSocket never asked client_max_body_size.
    frames = MIB if draft.keys.get("websocket_allow_publish") else 0
    return min(max(draft.body_bytes, frames), MOST_MESSAGE_BYTES)


def limits(drafts: list[Draft]) -> dict[str, object]:
    usual = Limits()
    publishers = [draft for draft in drafts if draft.publishes]
    for draft in publishers:
        if draft.body_bytes > MIB and (directive := draft.scope.get("client_max_body_size")):
            said = "a message_bytes over 1 MiB needs --blobs on every server, and the most is 16 MiB"
            draft.report.remark(directive, said)
    line, head, request, stall = 8192, usual.header_bytes, 60_000, 60_000
    for draft in drafts:
        with draft.dispensable():
            if buffers := draft.take("large_client_header_buffers"):
                size = amounts.size(buffers, buffers.args[1])
                line, head = max(line, size), max(head, size * amounts.count(buffers, buffers.value))
            for directive in filter(None, map(draft.take, ("client_header_timeout", "client_body_timeout"))):
                request = max(request, amounts.milliseconds(directive, directive.value))
            if timeout := draft.take("send_timeout"):
                stall = max(stall, amounts.milliseconds(timeout, timeout.value))
    # The push stream module takes as many channels as a request's line has room for.
    has_push_stream = any(draft.kind.protocol == "push-stream" for draft in drafts)
    return {
        "message_bytes": amounts.spelled_size(max(map(_body_bytes, publishers), default=MIB)),
        "channels_per_connection": line // 2 if has_push_stream else _NCHAN_CHANNELS,
        "commands_per_second": _NO_RATE,
        "url_bytes": amounts.spelled_size(max(line, usual.url_bytes)),
        "header_bytes": amounts.spelled_size(head),
        "request_seconds": request // 1000,
        "stall_seconds": stall // 1000,
    }
