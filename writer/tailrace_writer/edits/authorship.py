"""Whether a message is a client's own. Its sender and its time never change, so one read settles that."""

from tailrace_shared.config.rules import Rule
from tailrace_shared.http.author import Author
from tailrace_shared.model import records
from tailrace_shared.model.chain import Stretch
from tailrace_shared.model.positions import Position
from tailrace_shared.model.problems import Problem
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.message import is_retracted, no_message, read_message


async def require_editable(
    log: Log, channel: str, rule: Rule, author: Author, target: Position
) -> str | None:
    """Returns the message's event name, or raises the refusal."""
    found = await read_message(log, channel.encode(), rule, target)
    record = _own(found, channel, author, target)
    if rule.edit_for is not None and found.now - target.ms > rule.edit_for:
        raise Problem("forbidden", f"a message can be edited for only {rule.edit_for / 1000:g} seconds")
    return records.event_name(record[1 : record.index(b"\n")])


async def require_retractable(log: Log, channel: str, rule: Rule, author: Author, target: Position) -> None:
    found = await read_message(log, channel.encode(), rule, target)
    # A tombstone has no sender. Retracting it changes nothing, so a repeat may have the first answer.
    if found.entries or not await is_retracted(log, channel.encode(), target):
        _own(found, channel, author, target)


def _own(found: Stretch, channel: str, author: Author, target: Position) -> bytes:
    if not found.entries:
        raise no_message(channel, target)
    if records.sender(record := found.entries[0].record) != author.sender:
        raise Problem("forbidden", f"the token's sub is not the sender of the message {target}")
    return record
