"""`tailrace publish`: one message from an argument or standard input, one for each line, or a whole file.

`tailrace edit` and `tailrace signal` take their message in the same way.
"""

import io
import os
import sys
from collections.abc import Iterator

import click

from tailrace import Client, Published, TailraceError
from tailrace.cli.flags import choice, parse_info
from tailrace.cli.output import Output, json_option, note
from tailrace.cli.target import Target, with_target
from tailrace.transfer.outcomes import oldest_kept
from tailrace_shared.model.positions import parse_position
from tailrace_shared.model.text import BOM

_CONTENT_TYPES = {
    "auto": "application/x-www-form-urlencoded",  # curl's default, for which the server looks at the body
    "json": "application/json",
    "text": "text/plain; charset=utf-8",
    "binary": "application/octet-stream",
}
_LARGEST_INPUT = 64 * 2**20  # bytes: far above what a server takes, but a bound on an endless pipe

_key_option = click.option(
    "--key", metavar="KEY", help="An idempotency key: a repeat stores nothing, and gets the same ID."
)
_type_option = click.option(
    "--type",
    "kind",
    type=choice(list(_CONTENT_TYPES)),
    default="auto",
    help="By default: JSON if it parses, else text, else binary.",
)


@click.command()
@click.argument("channel", required=False)
@click.argument("message", required=False)
@click.option("--event", metavar="NAME", help="A name for this kind of message.")
@click.option("--sender", metavar="NAME", help="Who it is from.")
@click.option("--info", metavar="JSON", help="An object about the sender, which subscribers get with it.")
@_key_option
@_type_option
@click.option(
    "--lines", is_flag=True, help="Publish each line of standard input as it comes; skip blank ones."
)
@click.option(
    "--file",
    type=click.File("rb"),
    metavar="FILE",
    help='Load NDJSON or a JSON array of {"channel", "data", ...}, in order; - is standard input.',
)
@click.option("--as-data", is_flag=True, help="With --file: each whole record is a message for CHANNEL.")
@click.option(
    "--skip", type=click.IntRange(min=0), default=0, metavar="N", help="With --file: pass over N records."
)
@json_option
@with_target("writer")
def publish(
    target: Target,
    channel: str | None,
    message: str | None,
    event: str | None,
    sender: str | None,
    info: str | None,
    key: str | None,
    kind: str,
    lines: bool,
    file: io.BufferedReader | None,
    as_data: bool,
    skip: int,
    as_json: bool,
) -> None:
    """Publish MESSAGE, or else standard input, to CHANNEL, and print its ID.

    It goes to the writer with the key in TAILRACE_API_KEY. In the folder of a running `tailrace dev`, nothing
    needs setting.

    \b
    Examples:
      tailrace publish news 'Hello'
      tailrace publish news '{"text": "Hello"}' --event comment --sender u17
      tailrace publish photos --type binary < cat.png
      tail -f app.log | tailrace publish logs --lines
      tailrace publish --file comments.ndjson
    """
    if file is not None:
        # Imported here so that a single message does not wait for them.
        from tailrace.cli.publish_file import publish_file
        from tailrace.transfer.items import Defaults

        if message is not None or lines or kind != "auto":
            raise click.UsageError("--file takes no MESSAGE, --lines or --type.")
        if info is not None:
            raise click.UsageError('--file takes no --info: give each record an "info".')
        if as_data and channel is None:
            raise click.UsageError("--as-data needs a CHANNEL.")
        with target.client("writer") as client:
            publish_file(client, file, Defaults(channel, event, sender, key, as_data), skip, Output(as_json))
        return
    if channel is None:
        raise click.UsageError("Give a CHANNEL, or --file.")
    if as_data or skip:
        raise click.UsageError("--as-data and --skip go with --file.")
    if lines and message not in (None, "-"):
        raise click.UsageError("--lines reads standard input, so it takes no MESSAGE.")
    if message is None and not lines and sys.stdin.isatty():
        raise click.UsageError("Give a MESSAGE, or pipe one in.")
    output, about = Output(as_json), parse_info(info)
    first: Published | None = None
    with target.client("writer") as client:
        for number, body in _lines() if lines else [(None, _whole(message))]:
            try:
                published = client.publish(
                    channel,
                    body,
                    event=event,
                    sender=sender,
                    info=about,
                    key=f"{key}:{number}" if key and number else key,
                    content_type=_CONTENT_TYPES[kind],
                )
            except TailraceError:
                if number:
                    note(f"Stopped at line {number}. The lines before it were published.")
                raise
            _report(published, number, output)
            first = first or published
        if first and (lines or first.repeated):
            _check_kept(client, first, lines)


@click.command()
@click.argument("channel")
@click.argument("id")
@click.argument("message", required=False)
@_key_option
@_type_option
@json_option
@with_target("writer", "edge")
def edit(
    target: Target, channel: str, id: str, message: str | None, key: str | None, kind: str, as_json: bool
) -> None:
    """Replace the body of the message ID with MESSAGE, or else standard input, and print the edit's ID.

    The message keeps its place, ID and sender, and its earlier body is gone for good. It asks the writer if
    it has the API key, and else an edge, with the author's TAILRACE_TOKEN.

    \b
    Examples:
      tailrace edit news 1766656800417-42 'Hello, world'
      tailrace edit news 1766656800417-42 < corrected.json
    """
    if message is None and sys.stdin.isatty():
        raise click.UsageError("Give a MESSAGE, or pipe one in.")
    with target.client("either") as client:
        if not (body := _whole(message)) and message is None:  # as in a script, where nothing was piped in
            raise click.UsageError("Standard input is empty. To empty the message, give '' as MESSAGE.")
        edited = client.edit(channel, id, body, key=key, content_type=_CONTENT_TYPES[kind])
    if edited.held:
        Output(as_json).record({"channel": channel, "held": True}, "Held for approval.")
    else:
        Output(as_json).record({"channel": channel, "id": edited.id, "target": id}, edited.id)


@click.command()
@click.argument("channel")
@click.argument("event")
@click.argument("data", required=False)
@click.option("--sender", metavar="NAME", help="Who it is from. An edge takes this from the token instead.")
@click.option("--info", metavar="JSON", help="An object about the sender. Likewise.")
@_type_option
@with_target("writer", "edge", retries=False)
def signal(
    target: Target,
    channel: str,
    event: str,
    data: str | None,
    sender: str | None,
    info: str | None,
    kind: str,
) -> None:
    """Send the signal EVENT to those who are subscribed to CHANNEL now. It is not stored or retried.

    DATA is at most 4 KiB, and - is standard input. It goes to the writer if it has the API key, and else to
    an edge, with TAILRACE_TOKEN.

    \b
    Examples:
      tailrace signal room:1 typing --sender u17
      tailrace signal room:1 pointer '{"x": 10, "y": 20}'
    """
    body, content_type = (None, None) if data is None else (_whole(data), _CONTENT_TYPES[kind])
    with target.client("either") as client:
        client.signal(channel, event, body, sender=sender, info=parse_info(info), content_type=content_type)


def _report(published: Published, line: int | None, output: Output) -> None:
    receipt: dict[str, object] = {"channel": published.channel, "id": published.id}
    if published.repeated:
        receipt["repeated"] = True
        note(f"Not stored again: an earlier run used {f'the key of line {line}' if line else 'this key'}.")
    output.record(receipt, published.id)


def _check_kept(client: Client, first: Published, lines: bool) -> None:
    """Channels lose their oldest messages first, so checking the first line covers them all."""
    try:
        oldest = oldest_kept(client, first.channel)
    except TailraceError as error:
        note(f"Could not check what the channel keeps: {error}.")
        return
    if oldest is None or oldest > parse_position(first.id):
        what = "That message" if not lines else f"Every line before {oldest}" if oldest else "Every line"
        note(f"{what} has left the channel: its rule does not keep it, or it was removed.")


def _whole(message: str | None) -> bytes:
    if message is not None and message != "-":
        return os.fsencode(message)
    return _bounded(sys.stdin.buffer.read(_LARGEST_INPUT + 1))


def _lines() -> Iterator[tuple[int | None, bytes]]:
    for number, read in enumerate(iter(lambda: sys.stdin.buffer.readline(_LARGEST_INPUT + 1), b""), 1):
        line = _bounded(read).removeprefix(BOM).removesuffix(b"\n").removesuffix(b"\r")
        if line.strip():
            yield number, line


def _bounded(body: bytes) -> bytes:
    if len(body) > _LARGEST_INPUT:
        raise click.ClickException(f"The message is too large: over {_LARGEST_INPUT // 2**20} MiB.")
    return body
