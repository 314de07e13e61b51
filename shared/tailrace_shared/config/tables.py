"""Reading one table of the config, in which letter case does not matter and every key must be known."""

from collections.abc import Callable, Mapping
from typing import Any

from tailrace_shared.model.problems import Problem, SetupError

from . import values

Readers = Mapping[str, Callable[[object], object]]


def read_table(table: object, readers: Readers, where: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise SetupError(f"{where} must be a table of keys and values")
    fields = {}
    for written, value in table.items():
        key = written.lower()
        if key not in readers:
            hint = values.nearest(key, readers)
            raise SetupError(f"{where} has the unknown key {written!r}; did you mean {hint!r}?")
        if key in fields:
            raise SetupError(f"{where} sets {key} twice")
        try:
            fields[key] = readers[key](value)
        except (ValueError, Problem) as error:
            shown = "(not shown)" if key == "url" else repr(value)  # any part of a URL may be a credential
            raise SetupError(f"{where} has the bad value {key} = {shown}: {error}") from None
    return fields
