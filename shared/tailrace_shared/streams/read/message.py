"""Reading one message, by its ID."""

from tailrace_shared.config.rules import Rule
from tailrace_shared.model import records
from tailrace_shared.model.chain import Stretch
from tailrace_shared.model.positions import Position
from tailrace_shared.model.problems import Problem, quoted
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

from .sleeping import Lacking, Sleeping
from .stretches import Before, Waiting, read_history

_NOTE = load_script("read/note")


async def read_message(
    log: Log, channel: bytes, rule: Rule, target: Position, waiting: Waiting = Lacking.fetch
) -> Stretch:
    """A stretch of that message alone, or of nothing if the rule shows no such message."""
    page = await read_history(
        log, channel, rule, Before(Position(target.ms, target.n + 1)), 1, waiting=waiting
    )
    # The page starts with the newest message up to `target`, and may go on with entries of other kinds.
    page.entries = [entry for entry in page.entries[:1] if entry.id == target and entry.record]
    page.refers = any(entry.record.startswith(records.REFERENCES) for entry in page.entries)
    return page


async def is_retracted(log: Log, channel: bytes, target: Position) -> bool:
    """Whether a tombstone stands in the message's place."""

    primary = log.primary(log.keys.partition(channel))
    note = await log.with_retries(lambda: primary.run(_NOTE, log.keys.of(channel), (target.n,)))
    if isinstance(note, list):
        note = await Sleeping(log, channel, note, Rule("*")).ask(lambda showing: showing.view.note(target.n))
    return bool(note.startswith(bytes(target) + b" "))


def no_message(channel: str, target: Position) -> Problem:
    return Problem("not_found", f"{quoted(channel)} holds no message {target}")
