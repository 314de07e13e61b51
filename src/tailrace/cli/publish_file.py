"""`tailrace publish --file`: load existing messages, and tell the user exactly how far that went."""

import io
import json
import re
from contextlib import closing

import click

from tailrace import Client
from tailrace.cli.output import Output, inert, note
from tailrace.cli.progress import counted, progress_bar, share_read
from tailrace.transfer.items import Defaults, Item, items_of
from tailrace.transfer.loader import Loader
from tailrace.transfer.outcomes import Outcomes
from tailrace.transfer.text import as_text
from tailrace.transfer.values import Values

_PLACE_IN_BATCH = re.compile(r"^line \d+: ")


def publish_file(
    client: Client, file: io.BufferedReader, defaults: Defaults, skip: int, output: Output
) -> None:
    with closing(Outcomes()) as outcomes:
        loader, text = Loader(client, outcomes), as_text(file)
        try:
            with progress_bar("Publishing", lambda: (share_read(file), counted(outcomes.accepted, "record"))):
                loader.load(items_of(Values(text), defaults, skip))
            if loader.bad_input:
                raise click.ClickException(f"{inert(str(loader.bad_input))}.")
            if loader.refused:
                raise click.ClickException(f"The writer refused {counted(len(loader.refused), 'record')}.")
        except BaseException:
            _tell_how_far(loader, skip)
            raise
    counts = {"stored": 0, "repeated": 0, "not_kept": 0} | +outcomes.counts
    if outcomes.repeats_gone:
        counts["repeated_and_gone"] = outcomes.repeats_gone
    output.line(_summary(outcomes) if output.for_person else json.dumps(counts))
    _explain(outcomes)


def _summary(outcomes: Outcomes) -> str:
    words = {"repeated": "repeated", "stored_or_repeated": "stored or repeated", "not_kept": "not kept"}
    others = [f"; {outcomes.counts[name]:,} {word}" for name, word in words.items() if outcomes.counts[name]]
    return f"Stored {counted(outcomes.counts['stored'], 'record')}{''.join(others)}."


def _explain(outcomes: Outcomes) -> None:
    if count := outcomes.counts["repeated"]:
        note(f"Repeated: {counted(count, 'record')} had a key that was already used, and stored nothing.")
    if count := outcomes.counts["stored_or_repeated"]:
        note(f"Stored or repeated: an answer was lost, so this run or an earlier one stored {count:,}, once.")
    if count := outcomes.counts["not_kept"]:
        note(
            f"Not kept: {counted(count, 'record')} did not fit the rule, as in {outcomes.overflowed!r}. "
            "Raise its keep_messages, keep_bytes or keep_for."
        )
    if count := outcomes.repeats_gone:
        note(f"Gone: {count:,} of the repeated have been trimmed or removed since they were stored.")
    if outcomes.counts["not_kept"] or outcomes.repeats_gone:
        note(
            "To load them anew, erase their channels and run this with a new --key NAME. Records with a "
            '"key" of their own need new ones, or must wait for the rule\'s dedupe_for.'
        )


def _tell_how_far(loader: Loader, skip: int) -> None:
    outcomes = loader.outcomes
    for item, refusal in loader.refused:
        note(f"Not stored: {_place(item)}: {_PLACE_IN_BATCH.sub('', str(refusal))}")
    if loader.last and outcomes.accepted:
        but = ", but for those named above" * bool(loader.refused)
        note(f"{_summary(outcomes)} That is from record {skip + 1} to {_place(loader.last)}{but}.")
        _explain(outcomes)
    if loader.unsure:
        note(f"Perhaps stored: {_place(loader.unsure[0])} to {_place(loader.unsure[-1])}.")
    if not outcomes.accepted and not loader.unsure:
        note("Nothing was stored.")
        return
    note(
        "Nothing after that was stored. Run this again within the rule's dedupe_for, and nothing is repeated."
    )
    if loader.last:
        note(f"Later than that, add --skip {loader.last.number} to go on from there.")


def _place(item: Item) -> str:
    return f"record {item.number} (line {item.line})"
