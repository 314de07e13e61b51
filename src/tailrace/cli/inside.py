"""`tailrace channels`, `senders`, `status`, `rule` and `hidden`: looking inside a running system."""

from collections.abc import Iterable
from dataclasses import asdict
from datetime import timedelta
from itertools import islice

import click

from tailrace import ProcessStatus, RedisStatus
from tailrace.cli.output import Output, inert, json_option, note, styled
from tailrace.cli.progress import counted
from tailrace.cli.target import Target, with_target
from tailrace.client.history import LARGEST_PAGE

_limit_option = click.option("-n", "--limit", type=click.IntRange(min=1), help="Stop after this many.")


@click.command()
@click.argument("match", metavar="[PATTERN]", required=False)
@_limit_option
@json_option
@with_target("writer")
def channels(target: Target, match: str | None, limit: int | None, as_json: bool) -> None:
    """Print the stored channels as they are found, in no order, with their counts of messages.

    \b
    Examples:
      tailrace channels 'comments:*'
      tailrace channels '*2026*' --limit 20
    """
    output, empty = Output(as_json), True
    with target.client("writer") as client:
        for each in islice(client.iter_channels(match), limit):
            if empty and output.for_person:
                output.line(styled(f"{'MESSAGES':>10}  CHANNEL", "bright_black"))
            count = "damaged" if each.messages is None else f"{each.messages:,}"
            output.record(asdict(each), f"{count:>10}  {each.channel}")
            empty = False
    if empty and output.for_person:
        note("No channels." if not match or "*" in match else f"No such channel. To search, try '*{match}*'.")


@click.command()
@click.argument("sender", required=False)
@click.option("--match", metavar="PATTERN", help="Only these senders, such as 'guest-*'.")
@_limit_option
@json_option
@with_target("writer")
def senders(target: Target, sender: str | None, match: str | None, limit: int | None, as_json: bool) -> None:
    """Print the connected senders by name, or SENDER's connections and channels.

    The exit status is 1 if the answer is incomplete, as when an edge did not answer.

    \b
    Examples:
      tailrace senders
      tailrace senders u17
    """
    output = Output(as_json)
    if sender is not None:
        if match is not None or limit is not None:
            raise click.UsageError("--match and --limit are for the list, so give no SENDER.")
        _show_sender(target, output, sender)
        return
    cursor, incomplete, shown = None, None, 0
    with target.client("writer") as client:
        while True:
            most = min(LARGEST_PAGE, limit - shown) if limit else LARGEST_PAGE
            page = client.senders(match, limit=most, cursor=cursor)
            if page.senders and not shown and output.for_person:
                output.line(styled("CONNECTIONS  SENDER", "bright_black"))
            for each in page.senders:
                output.record(asdict(each), f"{each.connections:>11,}  {each.sender}")
            cursor, incomplete, shown = page.cursor, incomplete or page.incomplete, shown + len(page.senders)
            if cursor is None or shown == limit:
                break
    _require_whole(incomplete)
    if not shown and output.for_person:
        note("No senders are connected. A client without a token has no name, and is not listed.")


def _show_sender(target: Target, output: Output, sender: str) -> None:
    with target.client("writer") as client:
        info = client.sender_info(sender)
    summary = f"{sender}: {counted(info.connections, 'connection')}{', banned' * info.banned}"
    output.record(_as_sent(asdict(info)), summary)
    _for_person(output, (f"  {channel}" for channel in info.channels))
    _require_whole(info.incomplete)


@click.command()
@json_option
@with_target("writer")
def status(target: Target, as_json: bool) -> None:
    """Print every edge and writer, with its config's digest, and the memory of each Redis primary.

    The exit status is 1 if one of them did not answer.

    \b
    Examples:
      tailrace status
      tailrace status | jq '[.edges[].connections] | add'
    """
    with target.client("writer") as client:
        found = client.status()
    output = Output(as_json)
    if output.for_person:
        rows = [_process_cells("edge", each) for each in found.edges]
        rows += [_process_cells("writer", each) for each in found.writers]
        output.table(["ROLE", "NAME", "WORKERS", "UP", "CONFIG", "CONNECTIONS"], [({}, row) for row in rows])
        output.line("")
        output.table(["REDIS", "MEMORY"], [({}, [each.name, _memory(each)]) for each in found.redis])
        if len({each.config for each in found.edges + found.writers}) > 1:
            note("The configs differ.")
    else:
        output.record(_as_sent(asdict(found)), "")
    silent = [f"Redis at {each.name} did not answer" for each in found.redis if each.used_bytes is None]
    _require_whole("; ".join(filter(None, [found.incomplete, *silent])))


def _process_cells(role: str, process: ProcessStatus) -> list[str]:
    up = timedelta(seconds=max(0, process.at - process.started) // 1000)
    connections = f"{process.connections:,}" if role == "edge" else ""
    return [role, process.name, str(process.workers), str(up), process.config or "mixed", connections]


def _memory(redis: RedisStatus) -> str:
    if redis.used_bytes is None:
        return "no answer"
    limit = f" of {redis.limit_bytes / 2**20:,.0f} MiB" if redis.limit_bytes else ", no limit"
    return f"{redis.used_bytes / 2**20:,.1f} MiB{limit}"


@click.command()
@click.argument("channel")
@json_option
@with_target("writer")
def rule(target: Target, channel: str, as_json: bool) -> None:
    """Print CHANNEL's rule on a running writer, and why. For a file, use `tailrace check --explain`.

    The exit status is 1 if no rule matches.

    \b
    Examples:
      tailrace rule comments:7
    """
    with target.client("writer") as client:
        found = client.rule(channel)
    output = Output(as_json)
    if not output.for_person:
        output.record(asdict(found), "")
    _for_person(output, (f"rule {each.number} ({each.match}) does not match" for each in found.skipped))
    if found.rule is None:
        raise click.ClickException(inert(f"No rule matches {channel!r}."))
    if output.for_person:
        _for_person(output, [f"rule {found.rule.number} ({found.rule.match}) matches", ""])
        output.table(["KEY", "VALUE", "FROM"], [({}, [v.key, v.value, v.source]) for v in found.values])


@click.command()
@json_option
@with_target("writer")
def hidden(target: Target, as_json: bool) -> None:
    """Print how many messages each shortened rule hides, and when they will be deleted.

    Put the earlier rule back to keep them, or run `tailrace trim` to delete them now. The exit status is 1
    while they are being counted, after a change of rules.

    \b
    Examples:
      tailrace hidden
    """
    with target.client("writer") as client:
        found = client.hidden()
    if found is None:
        raise click.ClickException("The rules have changed, and the sweep has not finished counting yet.")
    output, rows = Output(as_json), []
    for each in found:
        fields = asdict(each) | {"deletes_at": round(each.deletes_at.timestamp() * 1000)}
        when = f"{each.deletes_at.astimezone():%Y-%m-%d %H:%M:%S}"
        rows.append((fields, [each.match, f"{each.messages:,}", when]))
    output.table(["RULE", "MESSAGES", "DELETES AT"], rows)
    if not found and output.for_person:
        note("No rule hides messages.")


def _for_person(output: Output, lines: Iterable[str]) -> None:
    for line in lines if output.for_person else ():
        output.line(inert(line))


def _as_sent(fields: dict[str, object]) -> dict[str, object]:
    """The writer leaves `incomplete` out of a whole answer."""
    return {name: value for name, value in fields.items() if name != "incomplete" or value}


def _require_whole(incomplete: str | None) -> None:
    if incomplete:
        raise click.ClickException(inert(f"This is incomplete: {incomplete}."))
