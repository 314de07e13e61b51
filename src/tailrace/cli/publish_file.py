"""`tailrace publish --file`: load existing messages, and tell the person exactly how far that went."""

import io
import json
import re
from contextlib import closing

import click

from tailrace import Client
from tailrace.cli.output import Output, inert, note
from tailrace.cli.progress import counted, progress_bar, share_read
from tailrace.transfer.items import Defaults, Draft, drafts
from tailrace.transfer.loader import Loader
from tailrace.transfer.outcomes import Ledger
from tailrace.transfer.text import BadInput, as_text
from tailrace.transfer.values import Values

_PLACE_IN_BATCH = re.compile(r"^line \d+: ")


def publish_file(
    client: Client, file: io.BufferedReader, defaults: Defaults, skip: int, output: Output
) -> None:
    with closing(Ledger()) as ledger:
        loader, text, fault = Loader(client, ledger), as_text(file), ""
        try:
            with progress_bar("Publishing", lambda: (share_read(file), counted(ledger.accepted, "record"))):
                try:
                    loader.load(drafts(Values(text), defaults, skip))
                except BadInput as error:
                    fault = f"{inert(str(error))}."
                ledger.check(client)
        except BaseException:
            _account(loader, ledger, skip)
            raise
    if fault or loader.refused:
        _account(loader, ledger, skip)
        raise click.ClickException(fault or f"The writer refused {counted(len(loader.refused), 'record')}.")
    counts = {"stored": 0, "repeated": 0, "not_kept": 0} | +ledger.counts
    if ledger.repeats_gone:
        counts["repeated_and_gone"] = ledger.repeats_gone
    output.line(_summary(ledger) if output.for_person else json.dumps(counts))
    _explain(ledger)


def _summary(ledger: Ledger) -> str:
    words = {"repeated": "repeated", "stored_or_repeated": "stored or repeated", "not_kept": "not kept"}
    others = [f"; {ledger.counts[name]:,} {word}" for name, word in words.items() if ledger.counts[name]]
    return f"Stored {counted(ledger.counts['stored'], 'record')}{''.join(others)}."


def _explain(ledger: Ledger) -> None:
    if count := ledger.counts["repeated"]:
        note(f"Repeated: {counted(count, 'record')} had a key that was already used, and stored nothing.")
    if count := ledger.counts["stored_or_repeated"]:
        note(f"Stored or repeated: an answer was lost, so this run or an earlier one stored {count:,}, once.")
    if count := ledger.counts["not_kept"]:
        note(
            f"Not kept: {counted(count, 'record')} did not fit the rule, as in {ledger.overflowed!r}. "
            "Raise its keep_messages, keep_bytes or keep_for."
        )
    if count := ledger.repeats_gone:
        note(f"Gone: {count:,} of the repeated have been trimmed or removed since they were stored.")
    if ledger.counts["not_kept"] or ledger.repeats_gone:
        note(
            "To load them anew, erase their channels and run this with a new --key NAME. Records with a "
            '"key" of their own need new ones, or must wait for the rule\'s dedupe_for.'
        )


def _account(loader: Loader, ledger: Ledger, skip: int) -> None:
    for draft, refusal in loader.refused:
        note(f"Not stored: {_place(draft)}: {_PLACE_IN_BATCH.sub('', str(refusal))}")
    if loader.last and ledger.accepted:
        but = ", but for those named above" * bool(loader.refused)
        note(f"{_summary(ledger)} That is from record {skip + 1} to {_place(loader.last)}{but}.")
        _explain(ledger)
    if loader.unsure:
        note(f"Perhaps stored: {_place(loader.unsure[0])} to {_place(loader.unsure[-1])}.")
    if not ledger.accepted and not loader.unsure:
        note("Nothing was stored.")
        return
    note(
        "Nothing after that was stored. Run this again within the rule's dedupe_for, and nothing is repeated."
    )
    if loader.last:
        note(f"Later than that, add --skip {loader.last.number} to go on from there.")


def _place(draft: Draft) -> str:
    return f"record {draft.number} (line {draft.line})"
