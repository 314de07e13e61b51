"""The order of a config file's keys, which tells an edit from a file that has lost its end."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

_TABLES = "channels|defaults|firehose|limits|locations|webhooks"
_HEADER = re.compile(rf"""\[\[?[ \t]*["']?({_TABLES})\b["' \t]*(\.?)""", re.IGNORECASE).match
_PAIR = re.compile(r"""["']?([\w-]+)["']?[ \t]*[=.][ \t]*("[^"]*"|'[^']*'|[^\s#]*)""").match
_NAMING = ("match", "path", "path_regex", "name")
_BLOCK_BYTES = 4096  # a full disk cuts a file at a multiple of this

Ending = Literal["kept", "grown", "lost"]


class Entry(NamedTuple):
    table: str
    name: str  # tells the tables of one kind apart
    repeat: int  # since locations may share a path
    key: str  # empty for the header


class Outline(Struct, frozen=True):
    entries: Sequence[Entry] = ()
    last_number: str = ""  # the last key's value, if that is a number
    last_line: str = ""  # if it has no line break
    fills_blocks: bool = False

    @property
    def last_table(self) -> str:
        return self.entries[-1].table if self.entries else ""

    @property
    def ends_in_number(self) -> bool:
        return self.last_line[-1:].isdigit() and "#" not in self.last_line


def outline(text: str) -> Outline:
    """Goes by lines, since tomllib does not keep the order of tables of different kinds."""
    tables: list[tuple[str, dict[str, str]]] = [("", {})]
    value = ""
    for line in map(str.strip, text.split("\n")):
        if (header := _HEADER(line)) and not header[2]:
            tables.append((header[1].lower(), {"": ""}))
        elif pair := _PAIR(line):
            tables[-1][1][pair[1].lower()] = value = pair[2]
    entries = []
    repeats = Counter[tuple[str, str]]()
    for table, pairs in tables:
        name = next((pairs[key].strip("\"'") for key in _NAMING if key in pairs), "")
        repeats[table, name] += 1
        entries += [Entry(table, name, repeats[table, name], key) for key in pairs]
    number = value if value[:1].isdigit() else ""
    return Outline(entries, number, text.rpartition("\n")[2], len(text.encode()) % _BLOCK_BYTES == 0)


def ending(before: Outline, after: Outline) -> Ending:
    """Whether a file has the same last key as before, has more after it, or looks cut."""
    old, new = before.entries, after.entries
    if not old or not new or after.fills_blocks:
        return "lost"
    if old[-1] == new[-1] or _shape(old) == _shape(new):
        was, now = before.last_number, after.last_number
        if after.ends_in_number and was != now:
            return "lost" if was.startswith(now) else "grown"
        return "kept"
    if old[-1] not in new or (new[-1] in old and not set(old) <= set(new)):
        return "lost"
    in_new_comment = after.last_line.lstrip().startswith("#") and after.last_line != before.last_line
    return "lost" if in_new_comment else "grown"


def _shape(entries: Sequence[Entry]) -> list[tuple[str, str]]:
    return [(each.table, each.key) for each in entries]
