"""`tailrace firehose` and `webhooks`: what a backend hears, and how far its webhooks have got."""

from dataclasses import asdict
from datetime import timedelta
from itertools import islice

import click

from tailrace.cli.output import Output, json_option, note, note_retries
from tailrace.cli.target import Target, with_target
from tailrace.client.history import LARGEST_PAGE


@click.command()
@click.option("--after", metavar="CURSOR", help="Start after this cursor; 0 is the oldest that is kept.")
@click.option("--match", metavar="PATTERN", help="Only these channels, such as 'comments:*'.")
@click.option("--count", type=click.IntRange(min=1), metavar="N", help="Exit after N events.")
@json_option
@with_target("writer")
def firehose(target: Target, after: str | None, match: str | None, count: int | None, as_json: bool) -> None:
    """Print each message, edit, retraction and erasure of the channels whose rule has firehose = true.

    It starts from now, and reconnects by itself. On Ctrl-C or --count, it prints the cursor to go on from.

    \b
    Examples:
      tailrace firehose
      tailrace firehose --after 0 --match 'comments:*' | jq .data
    """
    output = Output(as_json, name_channels=True)
    # The cursor moves by pages, so it is exact after --count only if a page ends there.
    limit = LARGEST_PAGE if count is None else 1
    with target.client("writer") as client, client.firehose(after=after, match=match, limit=limit) as events:
        note_retries()
        printed = events.cursor  # kept apart, as an event is handed out before it is printed
        try:
            note("Following the firehose")
            for event in islice(events, count):
                output.event(event)
                printed = events.cursor
        finally:
            note(f"To go on from here, add --after {printed}")


@click.command()
@click.argument("name", required=False)
@click.option(
    "--cursor",
    metavar="CURSOR",
    help="Move the webhook NAME: to now, to 0 for the oldest that is kept, or to a cursor of the firehose.",
)
@click.option("--skip", is_flag=True, help="Move the webhook NAME past the request that keeps failing.")
@json_option
@with_target("writer")
def webhooks(target: Target, name: str | None, cursor: str | None, skip: bool, as_json: bool) -> None:
    """Print each webhook's lag and last error, or only those of NAME. --json adds its cursor.

    Webhooks are set in the writers' config. Moving one forward skips events, and moving it back repeats them.

    \b
    Examples:
      tailrace webhooks
      tailrace webhooks site --skip
      tailrace webhooks site --cursor 0
    """
    if cursor is not None and skip:
        raise click.UsageError("Give --cursor or --skip, not both.")
    if name is None and (cursor is not None or skip):
        raise click.UsageError("Give the NAME of the webhook to move.")
    with target.client("writer") as client:
        shown = [each for each in client.webhooks() if name in (None, each.name)]
        if name is not None and not shown:
            raise click.ClickException(f"There is no webhook {name!r}. `tailrace webhooks` lists them.")
        if skip and (cursor := shown[0].skip_to) is None:
            raise click.ClickException(f"No request of {name!r} is failing, so there is nothing to skip.")
        if cursor is not None:
            client.move_webhook(shown[0].name, cursor)
            note(f"Moved {shown[0].name}. To undo that, use --cursor {shown[0].cursor}")
            return
    output = Output(as_json)
    rows = [
        (
            asdict(each),
            [each.name, each.match, str(timedelta(seconds=round(each.lag))), each.last_error or ""],
        )
        for each in shown
    ]
    output.table(["NAME", "MATCH", "LAG", "LAST ERROR"], rows)
    if not rows and output.for_person:
        note("No webhooks. Add [[webhooks]] to the writers' config.")
