"""Text with a request's variables in it, such as "site:{arg.id}". A literal brace is written twice."""

import re
from string import Formatter

from msgspec import Struct

from tailrace_shared.config import values

_WHOLE = ("channel", "uri", "request_uri", "query", "host", "method", "remote_addr")
_NAMED = re.compile(r"(arg|header|cookie|path)\.([\w-]+)", re.ASCII | re.IGNORECASE)


class Variable(Struct, frozen=True):
    source: str
    name: str = ""


Template = tuple[str | Variable, ...]


def template(value: object, own: tuple[str, ...] = ()) -> Template:
    """`own` names further variables, which the protocol gives in `Located.own`."""
    parts: list[str | Variable] = []
    for literal, field, spec, conversion in Formatter().parse(values.text(value)):
        if literal:
            parts.append(literal)
        if spec or conversion:
            raise ValueError("a variable takes no ':' or '!'; write a literal brace as {{ or }}")
        if field is not None:
            parts.append(variable(field.strip(), own))
    return tuple(parts)


def variable(field: str, own: tuple[str, ...] = ()) -> Variable:
    if field.lower() in own:
        return Variable("own", field.lower())
    if field.lower() in _WHOLE:
        return Variable(field.lower())
    if (named := _NAMED.fullmatch(field)) is None:
        known = ", ".join((*_WHOLE, *own, "arg.NAME", "header.NAME", "cookie.NAME", "path.GROUP"))
        raise ValueError(f"{{{field}}} is not one of the variables {known}")
    source, name = named[1].lower(), named[2]
    return Variable(source, name if source == "path" else name.lower())  # as in nginx, case does not matter
