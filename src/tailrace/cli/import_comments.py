"""`tailrace import` of a Disqus or WordPress export: its flags, its steps and its report."""

import asyncio
import io
import sqlite3
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import click

from tailrace.cli.flags import parse_threshold, together
from tailrace.cli.output import note
from tailrace.cli.progress import counted, progress_bar, share_read
from tailrace.cli.redis_target import explained, note_wait, open_log
from tailrace.transfer.comments import sources
from tailrace.transfer.comments.chunks import chunks
from tailrace.transfer.comments.mending import Mender
from tailrace.transfer.comments.naming import THREAD_FIELDS, USER_FIELDS, check_template
from tailrace.transfer.comments.plan import Planner
from tailrace.transfer.comments.spill import fill, spill
from tailrace.transfer.comments.tally import Reason, Tally
from tailrace_shared.model.names import check_event
from tailrace_shared.model.problems import Problem, quoted
from tailrace_shared.streams.transfer.importer import Importer

COMMENT_FLAGS = ("into", "sender", "event", "dry_run", "despite_rules")
# The reasons that make the import fail, since the site would want those comments.
_ADVICE = {
    Reason.LONG: "Shorten such a comment in the file",
    Reason.UNNAMED: "Try another field in --into",
    Reason.FUTURE: "Correct the date in the file",
    Reason.LATE: "IDs come from dates and only grow, so only a new channel can take it: see --into",
}
_NOTHING = "Nothing was imported."


def _checked(
    check: Callable[[str], str],
) -> Callable[[click.Context, click.Parameter, str | None], str | None]:
    def callback(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
        try:
            return None if value is None else check(value)
        except Problem as problem:
            raise click.BadParameter(problem.detail) from None

    return callback


comment_flags = together(
    click.option(
        "--into",
        default="comments:{id}",
        metavar="TEMPLATE",
        callback=_checked(partial(check_template, fields=THREAD_FIELDS, needed=THREAD_FIELDS)),
        help="Comments: each thread's channel, from its {id}, {slug}, {path} or {link}.",
    ),
    click.option(
        "--sender",
        default="{source}:{user}",
        metavar="TEMPLATE",
        callback=_checked(partial(check_template, fields=USER_FIELDS, needed=("user",))),
        help="Comments: the sender for an author who was logged in. A token with that sub is the author.",
    ),
    click.option(
        "--event", metavar="NAME", callback=_checked(check_event), help="Comments: their event name."
    ),
    click.option("--dry-run", is_flag=True, help="Comments: say what would be imported, and store nothing."),
    click.option(
        "--despite-rules", is_flag=True, help="Comments: import them even if a rule will hide some."
    ),
)


def import_comments(
    file: io.BufferedReader, content: io.BufferedReader, patterns: Sequence[str], flags: dict[str, Any]
) -> None:
    """`content` is `file` unpacked. All of it is read and planned before anything is stored."""
    tally = Tally()
    with explained(_NOTHING), spill() as db:
        threshold, mender = parse_threshold(flags["blob_threshold"]), Mender(content)
        with progress_bar("Reading", lambda: (share_read(file), "")):
            fill(db, sources.read(mender.pieces()), flags["into"], flags["sender"], patterns, tally)
        if mender.replaced:
            note(f"Replaced {counted(mender.replaced, 'character')} that XML or the file's encoding forbids.")
        with explained("The import was not finished. It is safe to run again."):
            overtaken = asyncio.run(_store(db, tally, threshold, flags))
    if overtaken:
        raise click.ClickException(f"{counted(overtaken, 'channel')} changed meanwhile; run this again.")
    if failed := sum(tally.left_out[reason] for reason in _ADVICE):
        raise click.ClickException(f"Could not add {counted(failed, 'comment')}, for the reasons above.")


async def _store(db: sqlite3.Connection, tally: Tally, threshold: int, flags: dict[str, Any]) -> int:
    """Returns how many channels were written to by others between the plan and the import."""
    pinned, blobs = await open_log(flags, create=not flags["dry_run"])
    now, rules = await pinned.rules()
    with progress_bar("Comparing", lambda: (None, counted(tally.channels, "channel"))):
        await Planner(db, tally, rules, now).plan(pinned, blobs, _note_loss)
    _report_omissions(tally)
    _report_rules(tally, known=bool(rules))
    if tally.hidden and not flags["despite_rules"]:
        advice = (
            "Lengthen the rule, since a trimmed comment cannot be imported again, or give --despite-rules."
        )
        raise click.ClickException(f"{advice}\n{_NOTHING}")
    there = f"{counted(tally.channels, 'channel')}" + (
        f", beside {tally.present:,} already there" * bool(tally.present)
    )
    if flags["dry_run"]:
        names = [quoted(name) for (name,) in db.execute("SELECT name FROM channels LIMIT 3")]
        note(f"Would import {counted(tally.new, 'new comment')} into {there}.")
        if names:
            note(f"Channels would have names such as {', '.join(names)}.")
        return 0

    def on_refused(channel: str, reason: str) -> None:
        note(f"Stopped at {quoted(channel)}: {reason}.")

    importer = Importer(pinned, blobs, threshold, on_refused, note_wait)
    try:
        with progress_bar("Importing", lambda: (importer.added / max(1, tally.new), f"{importer.added:,}")):
            for chunk in chunks(db, flags["event"]):
                await importer.add(chunk)
            await importer.finish(None)
    finally:
        note(f"Imported {counted(importer.added, 'new comment')} into {there}.")
    return importer.refused


def _note_loss(lost: str) -> None:
    note(f"Counted as removed: {lost} is gone or damaged.")


def _report_omissions(tally: Tally) -> None:
    for reason in Reason:
        if count := tally.left_out[reason]:
            what = f"{counted(count, 'comment')} {reason}"
            if reason in _ADVICE:
                example = f", such as {tally.examples[reason]}" if tally.examples[reason] else ""
                note(f"Cannot add {what}{example}. {_ADVICE[reason]}.")
            else:
                note(f"Left out {what}.")
    if tally.emails or tally.ips:
        emails = counted(tally.emails, "e-mail address", "e-mail addresses")
        note(f"Left out {emails} and {counted(tally.ips, 'IP address', 'IP addresses')}.")
    if tally.merged:
        note(f"Joined threads that --into gives the same name, in {counted(tally.merged, 'channel')}.")
    if tally.withdrawn:
        note(
            f"The export now has {counted(tally.withdrawn, 'comment')} of an earlier import as spam,"
            f" deleted or not approved, such as {tally.withdrawn_example}. An import removes nothing, so use"
            " `tailrace retract`."
        )


def _report_rules(tally: Tally, known: bool) -> None:
    for limit, count in tally.hidden.items():
        note(f"The {limit} would hide {counted(count, 'comment')}, and then delete them.")
    if tally.unruled and known:
        note(f"No rule matches {counted(tally.unruled, 'channel')}, so no client can read them yet.")
    elif tally.unruled:
        note("No writer has run on this Redis, so check yourself that your rules keep comments this old.")
