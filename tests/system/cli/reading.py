"""Reading what a command prints."""

import json

from tests.support import PATIENCE

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\r\n\u202e\x7f"


def records(output):
    return [json.loads(line) for line in output.splitlines()]


def data(output):
    return [record["data"] for record in records(output)]


def said(terminal, *words, stdin=b""):
    """The records that a command prints, and its notes."""
    with terminal.start(*words) as child:
        output, notes = child.communicate(stdin, PATIENCE)
    assert child.returncode == 0, notes
    return records(output.decode()), notes.decode()
