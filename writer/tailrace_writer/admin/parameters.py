"""What a moderator's request names."""

from collections.abc import Callable
from typing import TypeVar

from tailrace_shared.http.request import Request
from tailrace_shared.model.problems import Problem, quoted

T = TypeVar("T")

DEFAULT_LIMIT, MOST_LIMIT = 100, 1000  # of a listing's page


def refuse_other_parameters(request: Request, *known: str) -> None:
    """An unknown parameter may have been meant to narrow the request, which would then do too much."""
    for name, value in request.query:
        if name not in known and (name or value):
            hint = "to retract one message, send DELETE to /v1/history"
            hint = hint if name == "id" and request.method == b"DELETE" else f"it takes {', '.join(known)}"
            raise Problem("bad_parameter", f"this route knows no parameter {quoted(name)}; {hint}")


def setting(name: str, read: Callable[[object], T], text: str) -> T:
    """A value that is written as in the config."""
    try:
        return read(text)
    except ValueError as error:
        raise Problem("bad_parameter", f"{name} is {quoted(text)}; {error}") from None
