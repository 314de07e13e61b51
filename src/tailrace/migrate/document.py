"""The config file's text. Whatever came from nginx's config stays a value, or stays inside a comment."""

import re
from collections.abc import Iterator, Mapping

import tomli_w

from .locations import Entry

_WIDTH = 110
_DEFAULTS = """\
[defaults]
# The locations have their own checks. These two govern /v1 alone, and keep it closed.
subscribe = "token"
publish = "backend"
# Neither module limits how often a client posts, or under which event name.
rate_limit = "none"
client_events = "any"
"""
_FIRST = ("host", "when", "protocol", "role", "channel")


def document(
    source: str, limits: Mapping[str, object], rules: list[dict[str, object]], entries: list[Entry]
) -> str:
    parts = [_comment(f"Made by `tailrace migrate` from {source}."), _table("[limits]", limits), _DEFAULTS]
    parts += [_table("[[channels]]", rule) for rule in rules]
    parts += _locations(entries)
    return "\n".join(parts)


def _locations(entries: list[Entry]) -> Iterator[str]:
    protocol = next((draft.kind.protocol for entry in entries for draft in entry.drafts), "")
    for entry in entries:
        origin = f"{entry.source.place}: {entry.source.title}".removesuffix(": ")
        host = {"host": list(entry.hosts)} if entry.hosts else {}
        for draft in entry.drafts:
            keys = {**host, "protocol": draft.kind.protocol, **draft.keys}
            ordered = {**entry.paths.key(), **{name: keys[name] for name in _FIRST if name in keys}, **keys}
            yield _comment(origin) + _table("[[locations]]", ordered)
        if not entry.drafts:
            why = "it is left out" if entry.left_out else "neither module did"
            closed = {"protocol": protocol, "role": "subscriber", "channel": "closed", "allow": []}
            comment = _comment(origin) + _comment(f"Closed, so that no later location serves it: {why}.")
            yield comment + _table("[[locations]]", {**entry.paths.key(), **host, **closed})


def _comment(text: str) -> str:
    return "# " + "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text) + "\n"


def _table(heading: str, keys: Mapping[str, object]) -> str:
    lines = [heading]
    for name, value in keys.items():
        if isinstance(value, dict):
            lines += [f"{name}.{_key(inner)} = {_value(each)}" for inner, each in value.items()]
        else:
            lines.append(f"{name} = {_value(value)}")
    return "\n".join(lines) + "\n"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _value(name)


def _value(value: object) -> str:
    if isinstance(value, list):
        items = [*map(_value, value)]
        line = ", ".join(items)
        return (
            f"[{line}]"
            if len(line) < _WIDTH - 20
            else "".join(["[\n", *[f"    {each},\n" for each in items], "]"])
        )
    if isinstance(value, str) and re.search(r'[\\"]', value) and "'" not in value and value.isprintable():
        return f"'{value}'"  # so that an expression or a JSON template needs no more backslashes
    return tomli_w.dumps({"v": value}).removeprefix("v = ").removesuffix("\n")
