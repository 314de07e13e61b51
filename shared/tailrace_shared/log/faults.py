"""The two ways in which the log fails. To a client both are a 503."""

from ..problems import Problem


class Unavailable(Problem):
    """Redis cannot answer for now. A command that was sent may or may not have run."""

    def __init__(self, cause: str) -> None:
        super().__init__("unavailable", "Redis is not available; try again")
        self.cause = cause  # for the operator: clients are not told addresses


class Damaged(Unavailable):
    """Redis is there, but refuses for a reason that will last: a key of the wrong type, a missing right."""
