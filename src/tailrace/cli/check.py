"""`tailrace check`: whether a config file is valid, which rule a channel gets, and what it would delete."""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from tailrace.cli.flags import PATH, blobs_flag, data_flag, redis_flags
from tailrace.cli.output import inert
from tailrace.cli.progress import counted
from tailrace_shared.config.explaining import Explanation, explain
from tailrace_shared.config.file import load_config
from tailrace_shared.config.limits import MOST_INLINE_BYTES
from tailrace_shared.config.settings import Settings
from tailrace_shared.config.values import spell_duration
from tailrace_shared.model.problems import Problem, SetupError

if TYPE_CHECKING:
    from tailrace_shared.streams.retention.forecast import Forecast

_SOURCES = {"rule": "this rule", "defaults": "[defaults]", "built-in": "built in"}
_MOST_SKIPPED = 20


@click.command()
@click.argument("file", type=PATH)
@click.option("--explain", "channels", multiple=True, metavar="CHANNEL", help="Show its rule. Repeatable.")
@redis_flags
@blobs_flag
@data_flag
def check(file: Path, channels: tuple[str, ...], **flags: Any) -> None:
    """Check a config file as a server would, and exit 1 if it is not valid.

    With --redis or --data it also counts the stored messages that the file would delete. That only reads,
    and the servers may go on running.

    \b
    Examples:
      tailrace check rules.toml --explain comments:42
      tailrace check rules.toml --redis redis://redis.internal:6379
    """
    try:
        settings = load_config(file)
    except SetupError as error:
        raise SetupError(inert(str(error))) from None
    try:
        explanations = [explain(settings, channel) for channel in channels]
    except Problem as problem:
        raise click.BadParameter(inert(problem.detail), param_hint="--explain") from None
    _print(_summary(file, settings))
    for each in explanations:
        _print(_explanation(each))
    source = click.get_current_context().get_parameter_source
    if source("redis") is not ParameterSource.DEFAULT or source("data_dir") is ParameterSource.COMMANDLINE:
        _print(_losses(_forecast(settings, flags), settings))


def _print(lines: Iterator[str]) -> None:
    for line in lines:
        click.echo(inert(line))


def _summary(file: Path, settings: Settings) -> Iterator[str]:
    tables = {"rule": settings.rules.all, "location": settings.locations, "webhook": settings.webhooks}
    contents = ", ".join(counted(len(each), noun) for noun, each in tables.items() if each)
    yield f"{file} is valid: {contents}. Its digest is {settings.digest}."
    if settings.limits.message_bytes > MOST_INLINE_BYTES:
        yield "Its message_bytes needs --blobs on every server."
    if settings.webhooks:
        yield "Its webhooks need TAILRACE_HOOK_SECRET on the writers."


def _explanation(found: Explanation) -> Iterator[str]:
    yield ""
    if found.rule is None:
        yield f"No rule matches {found.channel!r}, so it is refused."
    else:
        yield f"{found.channel!r} has rule {found.rule.number} (match = {found.rule.match!r})."
    for each in found.skipped[:_MOST_SKIPPED]:
        yield f"  rule {each.number} (match = {each.match!r}) does not match"
    if (more := len(found.skipped) - _MOST_SKIPPED) > 0:
        yield f"  nor do the next {more:,}"
    width = max((len(each.value) for each in found.values), default=0)
    if found.skipped and found.values:
        yield ""
    for value in found.values:
        yield f"  {value.key:<16}{value.value:<{width}}  {_SOURCES[value.source]}"


def _forecast(settings: Settings, flags: dict[str, Any]) -> "Forecast":
    # Imported here, so that a plain check is quick.
    from tailrace.cli.redis_target import explained, find_redis
    from tailrace_shared.blobs.part_cache import PartCache
    from tailrace_shared.blobs.store import check_blobs, open_blobs
    from tailrace_shared.config.redis_url import check_prefix
    from tailrace_shared.streams.retention.forecast import forecast, open_to_read

    async def run() -> "Forecast":
        prefix, (address, place) = check_prefix(flags["prefix"]), find_redis(flags)
        log, blobs = (
            await open_to_read(address, prefix),
            open_blobs(check_blobs(place) if place else None, prefix),
        )
        log.parts = PartCache(blobs, settings.limits.blob_bytes)
        return await forecast(log, settings.rules.all, has_store=blobs is not None)

    with explained("The file is valid, but its deletions were not counted."):
        return asyncio.run(run())


def _losses(found: "Forecast", settings: Settings) -> Iterator[str]:
    yield ""
    if total := sum(each.messages for each in found.losses.values()):
        undo = settings.limits.undo_seconds
        when = f"hidden at once and deleted after {spell_duration(undo * 1000)}" if undo else "with no undo"
        yield f"It would delete {counted(total, 'message')}, {when}:"
    elif not found.asleep:
        yield "It would delete no message."
    for rule in settings.rules.all:
        if loss := found.losses.get(rule.match):
            already = f" ({loss.hidden:,} already hidden)" if loss.hidden else ""
            yield f"  {loss.messages:,} in {counted(loss.channels, 'channel')} under {rule.match!r}{already}"
    if found.unmatched:
        yield f"No rule matches {counted(found.unmatched, 'stored channel')}, whose messages would stay."
    if found.asleep:
        yield f"Not counted: {counted(found.asleep, 'sleeping channel')} that may lose some. Give --blobs."
    if found.damaged:
        first = found.damaged[0].decode(errors="replace")
        yield f"Not counted: {counted(len(found.damaged), 'damaged channel')}, such as {first!r}."
