"""How far a webhook has come. Redis has the bookmark, and each writer a copy, in case Redis loses it."""

from msgspec import Struct

from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script

_BOOKMARK = load_script("webhooks/bookmark")


class Bookmark(Struct, frozen=True):
    cursor: str = ""  # the receiver has accepted everything up to here
    end: str = ""  # the cursor after the request that is being tried, if there is one
    nonce: str = ""  # goes into that request's ID
    error: str = ""  # why its last attempt failed
    version: int = 0  # grows with each change; 0 while this writer knows of no bookmark


class Bookmarks:
    """One webhook's bookmark, in each of its versions. `latest` is the newest that this writer has seen."""

    def __init__(self, log: Log, name: str) -> None:
        self._log = log
        self.key = log.keys.webhook(name)
        self.latest = Bookmark()

    async def look(self, start: str = "") -> Bookmark:
        """A webhook that has no bookmark gets one at the cursor `start`, if that is given."""
        await self._call(self.latest, "look", "", Bookmark(start))
        return self.latest

    async def move(self, cursor: str) -> None:
        await self._call(self.latest, "move", "", Bookmark(cursor))

    async def save(self, writer: str, old: Bookmark, new: Bookmark) -> Bookmark | None:
        """The fence: saves nothing and returns None unless `writer` has the lease and `old` stands."""
        return self.latest if await self._call(old, "save", writer, new) else None

    async def _call(self, old: Bookmark, action: str, writer: str, new: Bookmark) -> bool:
        connection = await self._log.primary(0).connection()
        copy = connection.server, old.version, old.cursor, old.end, old.nonce
        change = action, writer, new.cursor, new.end, new.nonce, new.error
        if not (answer := await connection.run(_BOOKMARK, (self.key,), (*copy, *change))):
            return False
        changed, version, *texts = answer
        cursor, end, nonce, error = ((text or b"").decode(errors="replace") for text in texts)
        self.latest = Bookmark(cursor, end, nonce, error, version)
        return bool(changed)
