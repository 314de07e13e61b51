"""`tailrace retract`, `erase`, `lock` and `unlock`. What removes many messages asks first."""

import sys

import click

from tailrace import TailraceError
from tailrace.cli.output import inert, note
from tailrace.cli.progress import counted, progress_bar
from tailrace.cli.senders import selection
from tailrace.cli.target import Target, with_target

_yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")


@click.command()
@click.argument("channel", required=False)
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--sender", metavar="NAME", help="All of this sender's messages, in place of CHANNEL and ID.")
@selection
@_yes_option
@with_target("writer", "edge")
def retract(
    target: Target,
    channel: str | None,
    ids: tuple[str, ...],
    sender: str | None,
    match: str | None,
    since: str | None,
    yes: bool,
) -> None:
    """Take each message ID out of CHANNEL, and tell subscribers. This cannot be undone.

    It asks the writer if it has the API key, and else an edge, with the author's or a moderator's
    TAILRACE_TOKEN. --sender needs the writer, and `tailrace messages` shows what it would remove.

    \b
    Examples:
      tailrace retract news 1766656800417-42
      tailrace retract --sender u17 --match 'comments:*' --since 1d
    """
    if sender is not None:
        if channel is not None:
            raise click.UsageError("--sender takes no CHANNEL or ID. To keep to a channel, use --match.")
        _retract_all(target, sender, match, since, yes)
        return
    if channel is None or not ids:
        raise click.UsageError("Give a CHANNEL and an ID, or --sender.")
    if match is not None or since is not None:
        raise click.UsageError("--match and --since go with --sender.")
    with target.client("either") as client:
        for id in ids:
            client.retract(channel, id)
            note(f"Retracted {id}.")


def _retract_all(target: Target, sender: str, match: str | None, since: str | None, yes: bool) -> None:
    so_far = 0

    def keep_count(retracted: int) -> None:
        nonlocal so_far
        so_far = retracted

    with target.client("writer") as client:
        if not yes:
            where = "every channel" if match is None else repr(match)
            _confirm(
                f"Retract all messages of {sender!r} in {where}{f' from the last {since}' * bool(since)}"
            )
        try:
            with progress_bar("Retracting", lambda: (None, counted(so_far, "message"))):
                total = client.retract_all(sender, match=match, since=since, progress=keep_count)
        except (TailraceError, KeyboardInterrupt):
            if so_far:
                note(f"Stopped after {counted(so_far, 'message')} or more. Run this again to finish.")
            raise
    click.echo(f"Retracted {counted(total, 'message')}.")


@click.command()
@click.argument("channel")
@_yes_option
@with_target("writer")
def erase(target: Target, channel: str, yes: bool) -> None:
    """Remove all of CHANNEL's messages, and tell subscribers, who stay subscribed. This cannot be undone.

    \b
    Examples:
      tailrace erase comments:7
      tailrace erase comments:7 --yes
    """
    with target.client("writer") as client:
        if not yes:
            _confirm(
                f"Erase {channel!r}, which has {counted(client.channel_info(channel).messages, 'message')}"
            )
        client.erase(channel)
    note(f"Erased {channel}.")


def _confirm(what: str) -> None:
    if not sys.stdin.isatty():  # a script's input is not an answer
        raise click.UsageError(inert(f"{what}? There is no terminal to ask at, so add --yes."))
    click.confirm(inert(f"{what}? This cannot be undone."), abort=True, err=True)


@click.command()
@click.argument("channel")
@with_target("writer")
def lock(target: Target, channel: str) -> None:
    """Refuse clients' posts and edits in CHANNEL. Reading goes on, and so do a backend's publishes.

    \b
    Examples:
      tailrace lock comments:7
    """
    with target.client("writer") as client:
        client.lock(channel)
    note(f"Locked {channel}.")


@click.command()
@click.argument("channel")
@with_target("writer")
def unlock(target: Target, channel: str) -> None:
    """Take clients' posts and edits in CHANNEL again, after `tailrace lock`.

    \b
    Examples:
      tailrace unlock comments:7
    """
    with target.client("writer") as client:
        client.unlock(channel)
    note(f"Unlocked {channel}.")
