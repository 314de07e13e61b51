"""`tailrace tail`: follow channels until interrupted."""

import click

from tailrace import Message, Subscribed
from tailrace.cli.output import Output, json_option, note, note_retries
from tailrace.cli.target import Target, with_target


@click.command()
@click.argument("channels", metavar="CHANNEL...", nargs=-1, required=True)
@click.option(
    "-n", "--last", type=click.IntRange(min=0), metavar="N", help="Start with the newest N messages."
)
@click.option(
    "--after",
    metavar="ID",
    multiple=True,
    help="Start after this ID; 0 is all that is retained. For several channels, give one for each, in order.",
)
@click.option("--count", type=click.IntRange(min=1), metavar="N", help="Exit after N messages.")
@click.option("--presence/--no-presence", default=None, help="Print who is here. On, unless output is JSON.")
@click.option("--signals/--no-signals", default=None, help="Print signals. On, unless output is JSON.")
@json_option
@with_target("edge")
def tail(
    target: Target,
    channels: tuple[str, ...],
    last: int | None,
    after: tuple[str, ...],
    count: int | None,
    presence: bool | None,
    signals: bool | None,
    as_json: bool,
) -> None:
    """Print each message of each CHANNEL once and in order, or a gap where some are missing.

    Edits and retractions are lines too. It reconnects by itself and goes on where it was. A channel that
    needs a token gets TAILRACE_TOKEN.

    \b
    Examples:
      tailrace tail news
      tailrace tail news sport --last 10
      tailrace tail news --after 1766656800417-42
      tailrace tail news | jq .data
    """
    if after and last is not None:
        raise click.UsageError("Give --after or --last, not both.")
    if after == ("0",):
        after *= len(channels)
    if after and len(after) != len(channels):
        raise click.UsageError("Give --after once for each channel, in the same order.")
    starts = dict(zip(channels, after, strict=True)) if after else None
    output = Output(as_json, name_channels=len(channels) > 1)
    # A program may count on an `id` in each line, so it has to ask for the events that have none.
    presence, signals = (output.for_person if asked is None else asked for asked in (presence, signals))
    printed = 0
    with (
        target.client("edge") as client,
        client.subscribe(*channels, after=starts, last=last, presence=presence, signals=signals) as events,
    ):
        note_retries()
        for event in events:
            if isinstance(event, Subscribed):
                note(f"Following {event.channel} after {event.id}")
                continue
            output.event(event)
            printed += isinstance(event, Message)
            if printed == count:
                return
