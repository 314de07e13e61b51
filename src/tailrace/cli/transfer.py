"""`tailrace export` and `tailrace import`: channels out of one Redis and into another, with their IDs."""

import asyncio
import io
import os
import secrets
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import click
from click.core import ParameterSource

from tailrace.cli.flags import blobs_flag, data_flag, parse_threshold, redis_flags, threshold_flag
from tailrace.cli.import_comments import COMMENT_FLAGS, comment_flags, import_comments
from tailrace.cli.output import note
from tailrace.cli.progress import counted, progress_bar, share_read
from tailrace.cli.redis_target import explained, note_wait, open_log
from tailrace.transfer.export_file import (
    EXTENDED,
    OUTGROWN,
    PLAIN,
    Reader,
    chunk_lines,
    end_line,
    header_line,
)
from tailrace.transfer.export_lines import restriction_line
from tailrace.transfer.opening import opened
from tailrace.transfer.text import BadInput, as_text
from tailrace_shared.model.names import check_channel, chosen
from tailrace_shared.model.problems import Problem, quoted
from tailrace_shared.model.transfer import Chunk, Lock, TransferError
from tailrace_shared.streams.transfer.exporter import Exporter
from tailrace_shared.streams.transfer.importer import Importer
from tailrace_shared.streams.transfer.restrictions import Restrictions

_UNFINISHED = "The import was not finished. It is safe to run again."
_ELSEWHERE = "To read them, import the file into an unused prefix, as with --prefix restored"
_NOT_RESTORED = {
    "erased": f"that this Redis has since erased, as in {{}}. {_ELSEWHERE}",
    "trimmed": f"that this Redis has since trimmed, as in {{}}. {_ELSEWHERE}",
    "retracted": f"that this Redis has since retracted, or was imported without, as in {{}}. {_ELSEWHERE}",
    "damaged": f"whose object in the blob store is damaged, as in {{}}. {_ELSEWHERE}",
    "refused": f"of the refused channels. {_ELSEWHERE}",
    "hidden": "that the rule does not keep, as in {}. To have them, lengthen it, and import the file"
    " again into an unused prefix if they are gone by then",
    "expired": f'past keep_for, as in {{}}. {_ELSEWHERE}, after setting "keep_for" to 0 in its channel lines',
}


def _check_patterns(ctx: click.Context, param: click.Parameter, patterns: tuple[str, ...]) -> tuple[str, ...]:
    try:
        for pattern in patterns:
            check_channel(pattern.replace("*", "x"))
    except Problem as problem:
        raise click.BadParameter(problem.detail) from None
    return () if "*" in patterns else patterns


_channel_option = click.option(
    "--channel",
    "patterns",
    multiple=True,
    metavar="PATTERN",
    callback=_check_patterns,
    help="Only the channels that match, with * for any text. Repeatable.",
)


@click.command()
@click.argument("file", default="-", type=click.Path(dir_okay=False, allow_dash=True))
@_channel_option
@redis_flags
@blobs_flag
@click.option("--skip-lost-blobs", is_flag=True, help="Leave out what the blob store has lost, as gaps.")
@data_flag
def export(file: str, patterns: tuple[str, ...], skip_lost_blobs: bool, **flags: Any) -> None:
    """Write every channel, ban, lock and revocation to FILE, or else standard output, for `tailrace import`.

    It reads Redis directly, and the servers may go on running.

    \b
    Examples:
      tailrace export all.ndjson --redis redis://old:6379
      tailrace export --channel 'comments:*' | gzip > comments.ndjson.gz
    """
    if "*" in file:
        raise click.UsageError(f"{quoted(file)} looks like a pattern, not a file; put --channel before it.")
    if file == "-" and sys.stdout.isatty():
        raise click.UsageError("Give a FILE, or pipe the output somewhere.")
    partial, carried = _partial(file), Counter[type]()

    def on_lost(lost: str) -> None:
        what = f"{lost} is gone or damaged"
        if not skip_lost_blobs:
            raise TransferError(f"{what}; check --blobs, or leave it out with --skip-lost-blobs")
        note(f"Left out: {what}.")

    def count(exporter: Exporter) -> str:
        return f"{counted(exporter.entries, 'entry', 'entries')} of {counted(exporter.channels, 'channel')}"

    async def run() -> Exporter:
        pinned, blobs = await open_log(flags, create=False)
        exporter, restrictions = Exporter(pinned, blobs, on_lost), Restrictions(pinned, patterns)
        bar = progress_bar("Exporting", lambda: (exporter.scanned, count(exporter)))
        with _output(file, partial) as output, bar:
            # The lowest version that will do, so that an earlier release can import what it understands.
            version = (
                PLAIN if not await restrictions.any() and await exporter.is_plain(patterns) else EXTENDED
            )
            output.write(header_line(patterns, version))
            async for chunk in exporter.chunks(patterns):
                output.writelines(chunk_lines(chunk, version))
            async for restriction in restrictions.all():
                if version == PLAIN:
                    raise TransferError(f"the export {OUTGROWN}")
                output.write(restriction_line(restriction))
                carried[type(restriction)] += 1
            output.write(end_line(exporter.channels, await exporter.finish(), carried.total()))
        return exporter

    with explained("The export was not finished.", partial):
        exporter = asyncio.run(run())
    note(f"Exported {count(exporter)}{_besides(carried)}.")


@click.command("import")
@click.argument("file", default="-", type=click.File("rb"))
@_channel_option
@comment_flags
@redis_flags
@blobs_flag
@threshold_flag
@data_flag
def import_(file: io.BufferedReader, patterns: tuple[str, ...], **flags: Any) -> None:
    """Read an export of Tailrace, Disqus or WordPress from FILE, or else standard input, into Redis.

    The file may be packed with gzip. Each thread of comments becomes a channel, without spam and addresses.

    Clients' cursors go on working. It adds only what Redis lacks, so it is safe to run again, and a later
    export continues an earlier one. It cannot bring back what this Redis has since trimmed or erased, and it
    leaves alone a channel that has diverged. It says so, and the exit status is then 1.

    \b
    Examples:
      tailrace import all.ndjson --redis redis://new:6379
      tailrace export --redis redis://old:6379 | tailrace import --redis redis://new:6379 --partitions 64
      tailrace import disqus.xml.gz --into 'comments:{slug}' --dry-run
    """
    if file.isatty():
        raise click.UsageError("Give a FILE, or pipe one in.")
    with explained(_UNFINISHED):
        content, is_xml = opened(file)
    if is_xml:
        return import_comments(file, content, patterns, flags)
    for name in COMMENT_FLAGS:
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            option = name.replace("_", "-")
            raise click.UsageError(f"--{option} is for a Disqus or WordPress export, and this is not XML.")
    return _import_export(file, content, patterns, flags)


def _import_export(
    file: io.BufferedReader, content: io.BufferedReader, patterns: tuple[str, ...], flags: dict[str, Any]
) -> None:
    def on_refused(channel: str, reason: str) -> None:
        note(f"Refused {channel!r}: {reason}.")

    def count(importer: Importer) -> str:
        added = counted(importer.added, "new entry", "new entries")
        return f"{counted(importer.channels, 'channel')}, with {added}"

    async def run() -> Importer:
        threshold, reader = parse_threshold(flags["blob_threshold"]), Reader(text)
        pinned, blobs = await open_log(flags, create=True)
        importer, carried = Importer(pinned, blobs, threshold, on_refused, note_wait), Counter[type]()
        restrictions = Restrictions(pinned, patterns)
        try:
            with progress_bar("Importing", lambda: (share_read(file), count(importer))):
                try:
                    for each in reader.chunks():
                        if isinstance(each, Chunk):
                            if chosen(patterns, each.channel.name):
                                await importer.add(each)
                        elif restrictions.bears(each):
                            await restrictions.add(each)
                            carried[type(each)] += 1
                except BadInput:
                    await importer.flush()
                    await restrictions.flush()
                    raise
                await restrictions.flush()
                await importer.finish(None if patterns else reader.since)
            await _report_unlifted(restrictions, reader.patterns)
        finally:
            note(f"Imported {count(importer)}{_besides(carried)}.")
            for reason, messages in importer.unrestored.counts.items():
                why = _NOT_RESTORED[reason].format(quoted(importer.unrestored.examples[reason]))
                note(f"Not restored: {counted(messages, 'message')} {why}.")
        return importer

    text = as_text(content)
    with explained(_UNFINISHED):
        importer = asyncio.run(run())
    if refused := importer.refused:
        raise click.ClickException(f"Refused {counted(refused, 'channel')}, named above and left untouched.")
    if importer.unrestored.lost:
        missing = counted(importer.unrestored.counts.total(), "message")
        raise click.ClickException(f"Did not restore {missing}, for the reasons above.")


def _besides(carried: Counter[type]) -> str:
    counts = ", ".join(counted(count, kind.__name__.lower()) for kind, count in carried.items())
    return f"; also {counts}" if counts else ""


async def _report_unlifted(restrictions: Restrictions, exported: list[str]) -> None:
    count, example = 0, ""
    async for each in restrictions.not_given(exported):
        count += 1
        example = (
            f"lock on {quoted(each.channel)}" if isinstance(each, Lock) else f"ban of {quoted(each.sender)}"
        )
    if count:
        what = counted(count, "ban or lock", "bans and locks")
        note(f"This Redis keeps {what} that the export lacks, such as the {example}. An import lifts none.")


def _partial(file: str) -> Path | None:
    """Where a file is written until it is whole, so that a failed export never replaces a good one."""
    if file == "-" or (os.path.exists(file) and not os.path.isfile(file)):
        return None
    return Path(f"{os.path.realpath(file)}.{secrets.token_hex(4)}.partial")


@contextmanager
def _output(file: str, partial: Path | None) -> Iterator[IO[bytes]]:
    if partial is None:
        with open(sys.stdout.fileno() if file == "-" else file, "wb", closefd=file != "-") as stream:
            yield stream
        return
    try:
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError as error:
        raise TransferError(f"cannot write in {partial.parent}: {error.strerror}") from None
    try:
        with open(descriptor, "wb") as stream:
            yield stream
            stream.flush()
            os.fsync(descriptor)
        os.replace(partial, os.path.realpath(file))
    finally:
        partial.unlink(missing_ok=True)
