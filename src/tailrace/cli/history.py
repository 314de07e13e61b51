"""`tailrace history` and `counts`: print what channels have retained."""

from collections.abc import Iterable, Iterator
from itertools import chain

import click

from tailrace import Client, Gap, Message
from tailrace.cli.output import Output, json_option, note
from tailrace.cli.target import Target, with_target
from tailrace.client.history import LARGEST_PAGE, events_of
from tailrace_shared.model.positions import parse_position

_DEFAULT_LIMIT = 50


@click.command()
@click.argument("channel")
@click.option(
    "-n", "--limit", type=click.IntRange(min=1), metavar="N", help=f"How many.  [default: {_DEFAULT_LIMIT}]"
)
@click.option("--before", metavar="ID", help="The messages just before this ID.")
@click.option("--after", metavar="ID", help="The messages just after this ID; 0 is the oldest retained.")
@click.option("--all", "everything", is_flag=True, help="All that is retained, or all after --after.")
@click.option("--id", metavar="ID", help="Only the message with this ID.")
@json_option
@with_target("writer", "edge")
def history(
    target: Target,
    channel: str,
    limit: int | None,
    before: str | None,
    after: str | None,
    everything: bool,
    id: str | None,
    as_json: bool,
) -> None:
    """Print the newest messages of CHANNEL, oldest first.

    It asks the writer if it has the API key, and else an edge, with TAILRACE_TOKEN if set.

    \b
    Examples:
      tailrace history news
      tailrace history news --limit 10 --before 1766656800417-42
      tailrace history news --id 1766656800417-42
      tailrace history news --all > news.ndjson
    """
    if before is not None and after is not None:
        raise click.UsageError("Give --before or --after, not both.")
    if everything and (limit or before is not None):
        raise click.UsageError("--all goes with neither --limit nor --before.")
    if id is not None and (everything or limit or before is not None or after is not None):
        raise click.UsageError("--id goes with none of --all, --limit, --before and --after.")
    wanted = limit or _DEFAULT_LIMIT
    output, empty = Output(as_json), True
    with target.client("either") as client:
        if id is not None:
            events: Iterable[Message | Gap] = [client.message(channel, id)]
        elif everything:
            events = client.iter_history(channel, after="0" if after is None else after)
        elif after is not None:
            events = _following(client, channel, after, wanted)
        else:
            events = _preceding(client, channel, before, wanted)
        for event in events:
            output.event(event)
            empty = False
    if empty and output.for_person:
        note("No messages.")


@click.command()
@click.argument("channels", metavar="CHANNEL...", nargs=-1, required=True)
@json_option
@with_target("writer", "edge")
def counts(target: Target, channels: tuple[str, ...], as_json: bool) -> None:
    """Print how many messages each CHANNEL has. Edits and retracted messages do not count.

    It asks the writer if it has the API key, and else an edge, with TAILRACE_TOKEN if set.

    \b
    Examples:
      tailrace counts comments:7 comments:8
    """
    with target.client("either") as client:
        found = client.counts(*channels)
    rows = [({"channel": name, "messages": count}, [name, f"{count:,}"]) for name, count in found.items()]
    Output(as_json).table(["CHANNEL", "MESSAGES"], rows)


def _following(client: Client, channel: str, after: str, wanted: int) -> Iterator[Message | Gap]:
    more = True
    while more and wanted > 0:
        page = client.history(channel, limit=min(wanted, LARGEST_PAGE), after=after)
        yield from events_of(page)
        after, more, wanted = page.cursor, page.more, wanted - len(page.messages)


def _preceding(client: Client, channel: str, before: str | None, wanted: int) -> Iterator[Message | Gap]:
    pages: list[list[Message | Gap]] = []
    while wanted > 0:
        page = client.history(channel, limit=min(wanted, LARGEST_PAGE), before=before)
        pages.append(sorted(events_of(page), key=lambda event: parse_position(event.id or "0")))
        if not (page.more and page.messages):
            break
        before, wanted = page.messages[0].id, wanted - len(page.messages)
    return chain.from_iterable(reversed(pages))
