"""Changing what waits in a socket's backlog."""

from collections import deque
from collections.abc import Sequence

from tailrace_shared.http.budget import BUDGET, Holder


def swap(holder: Holder, backlog: deque[memoryview], old: Sequence[bytes], new: Sequence[bytes]) -> bool:
    """Put `new` in the place of `old`, unless some of that has been sent."""
    views, wanted = list(backlog), [(id(piece), len(piece)) for piece in old]
    waiting = [(id(view.obj), len(view)) for view in views]
    for at, first in enumerate(waiting):
        if first == wanted[0] and waiting[at : at + len(old)] == wanted:
            views[at : at + len(old)] = [memoryview(piece) for piece in new]
            backlog.clear()
            backlog.extend(views)
            for piece in new:
                BUDGET.share(holder, piece, len(piece))
            return True
    return False
