"""The sessions that hold each sender's tokens, so that a revocation finds them without a scan."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from tailrace_edge.auth.revocations import Revocations
from tailrace_edge.auth.tokens import Grant

if TYPE_CHECKING:
    from .session import Session


class Holders:
    def __init__(self, revocations: Revocations) -> None:
        self._revocations = revocations
        # Most senders have one session, and a set for each would add 216 bytes to it.
        self._by_sender: dict[str, Session | set[Session]] = {}
        self._suspects: set[Session] = set()
        revocations.on_revoked = self._suspect

    def __bool__(self) -> bool:
        return bool(self._by_sender)

    def of(self, sender: str) -> Collection["Session"]:
        held = self._by_sender.get(sender)
        return () if held is None else held if isinstance(held, set) else (held,)

    def add(self, session: "Session", grant: Grant) -> None:
        if grant.sender is None:
            return
        if isinstance(held := self._by_sender.setdefault(grant.sender, session), set):
            held.add(session)
        elif held is not session:
            self._by_sender[grant.sender] = {held, session}
        if self._revocations.cover(grant):  # while the session was opening
            self._suspects.add(session)

    def remove(self, session: "Session", grant: Grant) -> None:
        if grant.sender is None:
            return
        self._suspects.discard(session)
        if isinstance(held := self._by_sender.get(grant.sender), set):
            held.discard(session)
        if held is session or held == set():
            del self._by_sender[grant.sender]

    def take_revoked(self) -> list["Session"]:
        """The sessions whose token has been revoked since the last call."""
        suspects, self._suspects = self._suspects, set()
        cover = self._revocations.cover
        return [each for each in suspects if isinstance(each.credential, Grant) and cover(each.credential)]

    def _suspect(self, sender: str) -> None:
        self._suspects.update(self.of(sender))
