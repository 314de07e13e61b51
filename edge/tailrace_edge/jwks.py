"""The public keys of a JWKS, from a URL or a file, kept fresh."""

import asyncio
import json
import time
from pathlib import Path
from typing import Any

import jwt
import structlog

from tailrace_shared.outgoing import NoAnswer, Outgoing
from tailrace_shared.problems import NotYet, Problem, SetupError

logger = structlog.get_logger()

REFRESH_SECONDS = 300
# A token with an unknown key ID makes us look again, but anyone can send one.
LOOK_AGAIN_SECONDS = 5
_MOST_BYTES = 1024 * 1024

Keys = list[tuple[str, str | None, Any]]  # algorithm, key ID, key


def parse_keys(document: bytes) -> Keys:
    try:
        keys = jwt.PyJWKSet.from_dict(json.loads(document)).keys
    except (jwt.PyJWTError, ValueError, AttributeError, TypeError, RecursionError) as error:
        raise ValueError(f"it is not a JWKS with a usable key ({error})") from None
    usable = [
        (key.algorithm_name, key.key_id, key.key.public_key() if hasattr(key.key, "public_key") else key.key)
        for key in keys
        if key.algorithm_name in ("RS256", "ES256") and key.public_key_use in (None, "sig")
    ]
    if not usable:
        raise ValueError("it has no RS256 or ES256 signing key")
    return usable


def check_source(source: str) -> str:
    """A file must be right at start-up. A URL's server may simply not be up yet."""
    if not _is_url(source):
        try:
            parse_keys(Path(source).read_bytes())
        except (OSError, ValueError) as error:
            raise SetupError(f"--jwks {source}: {error}") from None
    return source


def _is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


class KeySet:
    def __init__(self, source: str) -> None:
        self._source = Outgoing(source) if _is_url(source) else Path(source)
        self._keys: Keys = []
        self._reachable = False
        self._loading: asyncio.Task[None] | None = None
        self._looked_at = -float("inf")

    def find(self, algorithm: str, key_id: object) -> list[Any]:
        found = [key for kind, name, key in self._keys if kind == algorithm and key_id in (None, name)]
        if found:
            return found
        if self._loading is not None and not self._loading.done():
            raise NotYet(self._loading)
        if time.monotonic() - self._looked_at > LOOK_AGAIN_SECONDS:
            self._looked_at = time.monotonic()
            raise NotYet(self._load())
        if not self._reachable:
            raise Problem("unavailable", "the keys that check this token cannot be fetched; try again")
        return []

    async def run(self) -> None:
        while True:
            await self._load()
            await asyncio.sleep(REFRESH_SECONDS if self._reachable else LOOK_AGAIN_SECONDS)

    def _load(self) -> asyncio.Task[None]:
        if self._loading is None or self._loading.done():
            self._loading = asyncio.create_task(self._fetch())
        return self._loading

    async def _fetch(self) -> None:
        """On any failure the keys that we have stay."""
        try:
            if isinstance(self._source, Path):
                document = await asyncio.to_thread(self._source.read_bytes)
            else:
                answer = await self._source.send("GET", None, {}, b"", seconds=3, most=_MOST_BYTES)
                if answer.status != 200:
                    raise NoAnswer(f"status {answer.status}")
                document = answer.body
            self._keys, self._reachable = parse_keys(document), True
        except (NoAnswer, OSError, ValueError) as error:
            self._reachable = False
            logger.warning("cannot load the JWKS", cause=str(error))
