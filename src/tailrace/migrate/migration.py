"""The steps of a migration, in order."""

from collections.abc import Collection
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tailrace_shared.config.file import parse_config
from tailrace_shared.model.problems import SetupError

from .directives import Directive, read_directives
from .document import document
from .report import Report
from .rules import add_body_limits, keep_modules_apart, limits, rules
from .servers import all_entries


class Migration(Struct, frozen=True):
    config: str
    remarks: list[str]
    carried: int  # of nginx's locations
    left_out: int


def migrate(path: Path, ignored: Collection[str] = ()) -> Migration:
    """`ignored` has names of directives, and places such as "nginx.conf:12"."""
    report, remarks = Report(), list[str]()
    root = _without(read_directives(path), ignored, remarks)
    entries = all_entries(root, report)
    drafts = list({id(draft): draft for entry in entries for draft in entry.drafts}.values())
    keep_modules_apart(drafts)
    add_body_limits(drafts)
    config = document(str(path), limits(drafts), rules(drafts), entries)
    try:
        parse_config(config)
    except SetupError as error:
        raise SetupError(f"{path} makes a config that the servers would refuse: {error}") from None
    carried = {entry.source for entry in entries if entry.drafts}
    return Migration(config, [*remarks, *report.lines(root)], len(carried), len(set(report.left_out)))


def _without(block: Directive, ignored: Collection[str], remarks: list[str]) -> Directive:
    kept = []
    for each in block.block:
        if each.name in ignored or each.place in ignored:
            remarks.append(f"{each.place}: {each.title}: not carried: --ignore names it")
        else:
            kept.append(_without(each, ignored, remarks))
    return replace(block, block=tuple(kept))
