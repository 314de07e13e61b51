"""Loading the Lua files of this package."""

import re
from collections import Counter
from importlib.resources import files

from tailrace_shared.connections.connection import Script

_FUNCTION = re.compile(r"(?ms)^local function (\w+)\([^\n]*\)\n.*?^end\n")
_WORD = re.compile(r"(?m)^ *--.*|(\w+)")  # outside the lines that are comments


def load_script(name: str) -> Script:
    """`name` is a path such as "append/append". Each `--include NAME` line is replaced by that file."""
    return Script(_without_unused(_source(name)))


def _source(name: str) -> str:
    text = files(__package__).joinpath(f"{name}.lua").read_text("utf-8")
    return re.sub(r"(?m)^ *--include (\S+)$", lambda match: _source(match[1]).removeprefix("#!lua\n"), text)


def _without_unused(text: str) -> str:
    """Drop the functions that nothing names, since Redis would define each of them anew at every call."""
    uses = Counter(_WORD.findall(text))
    for function in reversed(list(_FUNCTION.finditer(text))):  # a function can name only earlier ones
        if uses[function[1]] == 1:
            uses.subtract(_WORD.findall(function[0]))
            text = text[: function.start()] + text[function.end() :]
    return text
