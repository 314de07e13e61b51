"""The public keys of a JWKS, from a URL or a file, kept fresh."""

import asyncio
import time
from pathlib import Path
from typing import Any

import jwt
import msgspec
import structlog

from tailrace_shared.config import files
from tailrace_shared.http.client import NoAnswer, download
from tailrace_shared.model import jsontext
from tailrace_shared.model.problems import NotYet, Problem, SetupError, quoted

logger = structlog.get_logger()

REFRESH_SECONDS = 300
# An unknown key ID makes us fetch the set again. Anyone can send one, so this is the least interval.
REFETCH_SECONDS = 5
RSA_BITS = 2048
_MOST_BYTES = 1024 * 1024

Keys = list[tuple[str, str | None, Any]]  # algorithm, key ID, key


class _Document(msgspec.Struct):
    keys: list[Any]


def parse_keys(document: bytes) -> tuple[Keys, list[str]]:
    """The keys to trust, which may be none, and what is wrong with the set."""
    try:
        listed = msgspec.json.decode(jsontext.as_utf8(document), type=_Document).keys
    except (Problem, ValueError, RecursionError) as error:
        raise ValueError(f"it is not a JWKS ({error})") from None
    usable: Keys = []
    faults = []
    for entry in listed:
        try:
            key = jwt.PyJWK(entry)
        except (jwt.PyJWTError, ValueError, AttributeError, TypeError, KeyError):
            continue  # RFC 7517 tells a reader to ignore keys that it does not understand
        if key.algorithm_name not in ("RS256", "ES256") or key.public_key_use not in (None, "sig"):
            continue
        public = key.key.public_key() if hasattr(key.key, "public_key") else key.key
        if key.algorithm_name == "RS256" and public.key_size < RSA_BITS:
            name = quoted(str(key.key_id or ""))
            faults.append(f"the RSA key {name} has {public.key_size} bits, and needs at least {RSA_BITS}")
        else:
            usable.append((key.algorithm_name, key.key_id, public))
    if listed and not usable and not faults:
        faults.append("it has no RS256 or ES256 signing key")
    return usable, faults


def check_source(source: str) -> str:
    """A file must be valid at start-up. A URL is not checked, since its server may not be up yet."""
    if not _is_url(source):
        try:
            _, faults = parse_keys(files.read(Path(source)))
        except (OSError, ValueError) as error:
            faults = [str(error)]
        if faults:
            raise SetupError(f"--jwks {source}: {faults[0]}")
    return source


def _is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


class KeySet:
    def __init__(self, source: str) -> None:
        self._source = source if _is_url(source) else Path(source)
        self.withdrawal = asyncio.Event()  # a key has left the set
        self._keys: Keys = []
        self._faults: list[str] = []
        self._reachable = False
        self._loading: asyncio.Task[None] | None = None
        self._refetched_at = -float("inf")

    def find(self, algorithm: str, key_id: object) -> list[Any]:
        """The keys that may have signed a token. Raises NotYet while a fetch could still bring one."""
        found = [key for kind, name, key in self._keys if kind == algorithm and key_id in (None, name)]
        if found:
            return found
        if self._loading is not None and not self._loading.done():
            raise NotYet(self._loading)
        if time.monotonic() - self._refetched_at > REFETCH_SECONDS:
            self._refetched_at = time.monotonic()
            raise NotYet(self._load())
        if not self._reachable:
            raise Problem("unavailable", "the keys that check this token cannot be fetched; try again")
        return []

    def holds(self, key: object) -> bool:
        return any(key == each for _, _, each in self._keys)

    async def reload(self) -> None:
        if self._loading is not None:
            await self._loading  # it may have read the earlier set
        await self._load()

    async def run(self) -> None:
        while True:
            await self._load()
            await asyncio.sleep(REFRESH_SECONDS if self._reachable else REFETCH_SECONDS)

    def _load(self) -> asyncio.Task[None]:
        if self._loading is None or self._loading.done():
            self._loading = asyncio.create_task(self._fetch())
        return self._loading

    async def _fetch(self) -> None:
        """A failed fetch keeps the old keys. Any readable set replaces them, even an empty one."""
        try:
            if isinstance(self._source, Path):
                document = await asyncio.to_thread(files.read_unwatched, self._source)
            else:
                document = await download(self._source, seconds=3, most=_MOST_BYTES)
            keys, faults = parse_keys(document)
        except (NoAnswer, OSError, ValueError) as error:
            self._reachable = False
            logger.warning("cannot load the JWKS", cause=str(error))
            return
        if faults != self._faults and faults:
            logger.warning("the JWKS has keys that are not trusted", cause="; ".join(faults[:5]))
        if self._keys and not keys:
            logger.warning("the JWKS has withdrawn all of its keys")
        before, self._keys, self._faults, self._reachable = self._keys, keys, faults, True
        if not all(self.holds(key) for _, _, key in before):
            self.withdrawal.set()
