"""Loading the Lua files of this package."""

import re
from importlib.resources import files

from tailrace_shared.connections.connection import Script


def load_script(name: str) -> Script:
    """`name` is a path such as "append/append". Each `--include NAME` line is replaced by that file."""
    return Script(_source(name))


def _source(name: str) -> str:
    text = files(__package__).joinpath(f"{name}.lua").read_text("utf-8")
    return re.sub(r"(?m)^--include (\S+)$", lambda match: _source(match[1]).removeprefix("#!lua\n"), text)
