"""A bound on the large request and response bodies that one process holds for its clients."""

from ..problems import Problem

SMALL_BYTES = 64 * 1024  # smaller bodies are not counted, so ordinary requests go on when it is spent


class Budget:
    def __init__(self, most: int) -> None:
        self._most = most
        self._used = 0
        self._holders: dict[int, int] = {}

    def hold(self, thing: object, size: int) -> bool:
        """Count `thing` until it is released. One that several clients share is counted once."""
        if id(thing) not in self._holders:
            if self._used and self._used + size > self._most:
                return False
            self._used += size
        self._holders[id(thing)] = self._holders.get(id(thing), 0) + 1
        return True

    def release(self, thing: object, size: int) -> None:
        self._holders[id(thing)] -= 1
        if not self._holders[id(thing)]:
            del self._holders[id(thing)]
            self._used -= size


def spent() -> Problem:
    return Problem("busy", "this server holds too many large requests and answers; try again")
