"""`tailrace publish --file`: load existing messages, and tell the person exactly how far that went."""

import io
import re

import click

from tailrace import Client
from tailrace.cli.output import Output, inert, note
from tailrace.cli.progress import counted, progress_bar, share_read
from tailrace.moving.drafts import Defaults, Draft, drafts
from tailrace.moving.loading import Loader
from tailrace.moving.text import BadInput, as_text
from tailrace.moving.values import Values

_PLACE_IN_BATCH = re.compile(r"^line \d+: ")


def publish_file(
    client: Client, file: io.BufferedReader, defaults: Defaults, skip: int, output: Output
) -> None:
    loader, text = Loader(client), as_text(file)
    try:
        with progress_bar("Publishing", lambda: (share_read(file), counted(loader.stored, "record"))):
            loader.load(drafts(Values(text), defaults, skip))
    except BadInput as error:
        _account(loader, skip)
        raise click.ClickException(f"{inert(str(error))}.") from None
    except BaseException:
        _account(loader, skip)
        raise
    if loader.refused:
        _account(loader, skip)
        raise click.ClickException(f"The writer refused {counted(len(loader.refused), 'record')}.")
    stored = loader.stored
    output.line(f"Stored {counted(stored, 'record')}." if output.for_person else f'{{"stored": {stored}}}')


def _account(loader: Loader, skip: int) -> None:
    for draft, refusal in loader.refused:
        note(f"Not stored: {_place(draft)}: {_PLACE_IN_BATCH.sub('', str(refusal))}")
    if loader.last and loader.stored:
        but = ", but for those named above" * bool(loader.refused)
        span = f"from record {skip + 1} to {_place(loader.last)}"
        note(f"Stored {counted(loader.stored, 'record')}: {span}{but}.")
    if loader.unsure:
        note(f"Perhaps stored: {_place(loader.unsure[0])} to {_place(loader.unsure[-1])}.")
    if not loader.stored and not loader.unsure:
        note("Nothing was stored.")
        return
    note(
        "Nothing after that was stored. Run this again within the rule's dedupe_for, and nothing is repeated."
    )
    if loader.last:
        note(f"Later than that, add --skip {loader.last.number} to go on from there.")


def _place(draft: Draft) -> str:
    return f"record {draft.number} (line {draft.line})"
