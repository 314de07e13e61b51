"""How the commands print events: a line for a person, or NDJSON for a program. Users' text stays text."""

import json
import logging
import os
import re
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime

import click
import msgspec

from tailrace import Deleted, Edited, Event, Gap, Message, Presence, Retracted, Signal

json_option = click.option("--json", "as_json", is_flag=True, help="Print NDJSON, as when output is piped.")

# What a terminal would act on: control characters, line separators, and marks that reorder text.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SHORT_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}
BROKEN_PIPE = 141  # what a shell reports for SIGPIPE
_BYTES_SHOWN = 16
_MEMBERS_SHOWN = 10


def inert(text: str) -> str:
    """`text` with each active character spelled as in JSON, so that JSON keeps its meaning."""
    return _ACTIVE.sub(lambda found: _SHORT_ESCAPES.get(found[0]) or f"\\u{ord(found[0]):04x}", text)


def note(text: str) -> None:
    """Print a remark on standard error, so that it does not mix with the output."""
    click.secho(inert(text), err=True, dim=True)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


def note_retries() -> None:
    """For when a lost connection is retried without end, which would otherwise look like a quiet channel."""
    log = logging.getLogger("tailrace.client")
    log.setLevel(logging.INFO)
    log.addHandler(_Notes())


class Output:
    def __init__(self, as_json: bool, *, name_channels: bool = False) -> None:
        self.for_person = not as_json and sys.stdout.isatty()
        self._name_channels = name_channels
        self._encoding = sys.stdout.encoding if self.for_person else "utf-8"

    def event(self, event: Event) -> None:
        if not self.for_person:
            self.line(inert(_one_line(event.json)))
            return
        columns = []
        if event.id:
            columns += [styled(_time_of(event.id), "bright_black"), styled(event.id, "bright_black")]
        elif isinstance(event, Presence | Signal):
            columns.append(styled(f"{datetime.now():%H:%M:%S}", "bright_black"))
        if self._name_channels and event.channel:  # the firehose has gaps that belong to no channel
            columns.append(styled(event.channel, "cyan"))
        self.line("  ".join(filter(None, [*columns, _describe(event)])))

    def record(self, fields: Mapping[str, object], for_person: str) -> None:
        self.line(inert(for_person if self.for_person else json.dumps(fields, ensure_ascii=False)))

    def table(
        self, headings: Sequence[str], rows: Sequence[tuple[Mapping[str, object], Sequence[str]]]
    ) -> None:
        """Each row is its fields for a program, and its cells for a person."""
        cells = [[inert(cell) for cell in row] for row in (headings, *(row for _, row in rows))]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        head, *lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
        if self.for_person and rows:
            self.line(styled(head, "bright_black"))
        for (fields, _), line in zip(rows, lines, strict=True):
            self.record(fields, line)

    def line(self, text: str) -> None:
        try:
            sys.stdout.buffer.write(text.encode(self._encoding, "backslashreplace") + b"\n")
            sys.stdout.buffer.flush()
        except OSError as error:
            # Otherwise Python would report the same error again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if isinstance(error, BrokenPipeError):
                raise SystemExit(BROKEN_PIPE) from None
            raise click.ClickException(f"Cannot write the output: {error.strerror}.") from error


class _Envelope(msgspec.Struct):
    data: msgspec.Raw


def _describe(event: Event) -> str:
    match event:
        case Message():
            name = styled(f"[{event.event}]", "green") if event.event else ""
            sender = styled(f"<{event.sender}>", "magenta") if event.sender else ""
            edited = styled("(edited)", "yellow") if event.edited else ""
            return " ".join(filter(None, [name, sender, edited, inert(_data_of(event))]))
        case Edited():
            return f"{styled(f'-- {event.target} was edited --', 'yellow')} {inert(_data_of(event))}"
        case Signal():
            sender = styled(f"<{event.sender}>", "magenta") if event.sender else ""
            data = "" if event.data is None else inert(_data_of(event))
            return " ".join(filter(None, [styled(f"-- signal: {event.event} --", "blue"), sender, data]))
        case Presence():
            names = [each.sender for each in (event.members or ())[:_MEMBERS_SHOWN]]
            others = f" and {event.count - len(names)} more" if names and event.count > len(names) else ""
            return styled(f"-- {event.count} here{': ' * bool(names)}{', '.join(names)}{others} --", "blue")
        case Gap(channel=None):
            return styled(f"-- gap: events of any channel may be missing ({event.reason}) --", "yellow")
        case Gap():
            count = "some messages may be" if event.missed is None else event.missed
            return styled(f"-- gap: {count} missing ({event.reason}) --", "yellow")
        case Retracted():
            return styled(f"-- {event.target} was retracted --", "yellow")
        case Deleted():
            return styled("-- the history was erased --", "yellow")
    return inert(event.json)


def _data_of(message: Message | Edited | Signal) -> str:
    data = message.data
    if isinstance(data, str):
        return data
    if isinstance(data, bytes):
        return f"({len(data)} bytes) {data[:_BYTES_SHOWN].hex(' ')}{' ...' * (len(data) > _BYTES_SHOWN)}"
    # The server's own text, since a float would lose digits.
    return _one_line(bytes(msgspec.json.decode(message.json, type=_Envelope).data).decode())


def _one_line(text: str) -> str:
    return re.sub(r"[\r\n\t]", " ", text)  # bare in JSON, these can only be spacing


def _time_of(position: str) -> str:
    try:
        moment = datetime.fromtimestamp(int(position.partition("-")[0]) / 1000)
    except (ValueError, OverflowError, OSError):
        return ""
    return f"{moment:%H:%M:%S}" if moment.date() == datetime.now().date() else f"{moment:%Y-%m-%d %H:%M:%S}"


def styled(text: str, colour: str) -> str:
    plain = not text or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return inert(text) if plain else click.style(inert(text), fg=colour)
