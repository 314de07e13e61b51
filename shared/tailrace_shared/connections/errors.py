"""The ways in which a call to Redis fails."""

from tailrace_shared.model.problems import Problem


class Unavailable(Problem):
    """Redis cannot answer for now. A command that was sent may or may not have run."""

    def __init__(self, cause: str) -> None:
        super().__init__("unavailable", "Redis is not available; try again")
        self.cause = cause  # for the operator: clients are not told addresses


class Full(Problem):
    def __init__(self) -> None:
        super().__init__("storage_full", "Redis is out of memory, and this message was not stored")


class NoRoom(Unavailable):
    """A full Redis has refused a command that stores no message, as Redis 8 does SUBSCRIBE."""


class Damaged(Unavailable):
    """Redis is there, but refuses for a reason that will last: a key of the wrong type, a missing right."""
