"""`tailrace messages`, `ban`, `unban`, `bans` and `revoke`: the commands that are about one sender."""

from dataclasses import asdict

import click

from tailrace import Ban
from tailrace.cli.flags import together
from tailrace.cli.output import Output, json_option, note
from tailrace.cli.target import Target, with_target

_match_option = click.option(
    "--match", metavar="PATTERN", help="Only in these channels, such as 'comments:*'."
)
selection = together(
    _match_option,
    click.option("--since", metavar="TIME", help="Only from the last TIME, in s, m, h, d or w."),
)


@click.command()
@click.argument("sender")
@selection
@json_option
@with_target("writer")
def messages(target: Target, sender: str, match: str | None, since: str | None, as_json: bool) -> None:
    """Print all of SENDER's messages. `tailrace retract --sender` removes them.

    It reads through the channels, so --match and --since make it quicker.

    \b
    Examples:
      tailrace messages u17 --match 'comments:*' --since 1d
      tailrace messages u17 > u17.ndjson
    """
    output, empty = Output(as_json, name_channels=True), True
    with target.client("writer") as client:
        for message in client.iter_messages(sender, match=match, since=since):
            output.event(message)
            empty = False
    if empty and output.for_person:
        note("No messages.")


@click.command()
@click.argument("sender")
@_match_option
@click.option("--for", "duration", metavar="TIME", help="In s, m, h, d or w.  [default: until it is lifted]")
@click.option("--reason", metavar="TEXT", help="What the sender is told.")
@with_target("writer")
def ban(target: Target, sender: str, match: str | None, duration: str | None, reason: str | None) -> None:
    """Refuse SENDER's posts and edits from now on, in place of any earlier ban of theirs.

    They can still read, and their messages stay. See `tailrace revoke` and `tailrace retract --sender`.

    \b
    Examples:
      tailrace ban u17
      tailrace ban u17 --match 'comments:*' --for 7d --reason 'Spam'
    """
    with target.client("writer") as client:
        client.ban(sender, match=match, duration=duration, reason=reason)
    note(f"Banned {sender}.")


@click.command()
@click.argument("sender")
@with_target("writer")
def unban(target: Target, sender: str) -> None:
    """Lift SENDER's ban.

    \b
    Examples:
      tailrace unban u17
    """
    with target.client("writer") as client:
        was_banned = client.ban_info(sender) is not None
        client.unban(sender)
    note(f"Lifted the ban of {sender}." if was_banned else f"{sender} was not banned.")


@click.command()
@click.argument("sender", required=False)
@json_option
@with_target("writer")
def bans(target: Target, sender: str | None, as_json: bool) -> None:
    """Print the bans in force, or only SENDER's. The exit status is 1 if SENDER is not banned.

    \b
    Examples:
      tailrace bans
      tailrace bans u17
    """
    with target.client("writer") as client:
        if sender is None:
            found = client.bans()
        elif one := client.ban_info(sender):
            found = [one]
        else:
            raise click.ClickException(f"{sender!r} is not banned.")
    output = Output(as_json)
    output.table(["SENDER", "MATCH", "UNTIL", "REASON"], [_row(each) for each in found])
    if not found and output.for_person:
        note("No bans.")


def _row(ban: Ban) -> tuple[dict[str, object], list[str]]:
    """The fields are the writer's, which gives times in milliseconds."""
    times = {"since": ban.since, "until": ban.until}
    fields = asdict(ban) | {name: time and round(time.timestamp() * 1000) for name, time in times.items()}
    until = f"{ban.until.astimezone():%Y-%m-%d %H:%M:%S}" if ban.until else "forever"
    return fields, [ban.sender, ban.match, until, ban.reason or ""]


@click.command()
@click.argument("sender")
@with_target("writer")
def revoke(target: Target, sender: str) -> None:
    """End every token that SENDER holds, and the subscriptions that need one.

    A token that your site signs afterwards is good. To keep SENDER from posting, use `tailrace ban`.

    \b
    Examples:
      tailrace revoke u17
    """
    with target.client("writer") as client:
        client.revoke(sender)
    note(f"Revoked the tokens of {sender}.")
