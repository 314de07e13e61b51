"""The blob store: a folder, or S3-compatible storage. A blob is written once, and never changed."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit
from zlib import crc32

import structlog

from tailrace_shared.config.limits import MIB
from tailrace_shared.model.problems import Problem, SetupError

from .folders import run, sync
from .naming import NAME, checksum_of, new_name, start_of

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import LocalStore, S3Store

logger = structlog.get_logger()

CALL_SECONDS = 5  # and one more for each MiB
_QUEUE_SECONDS = CALL_SECONDS / 2
_AT_ONCE = 32
_UNFINISHED = re.compile(r"[0-9a-f]{32}#[0-9]+")


class Unreachable(Problem):
    """The store cannot answer for now."""

    def __init__(self, cause: str) -> None:
        super().__init__("unavailable", "the blob store is not available; try again")
        self.cause = cause  # for the operator


def check_blobs(text: str, create: bool = False) -> str:
    """`--blobs` as `s3://bucket/path` or an absolute path. With `create`, a missing folder is made."""
    if not (text := text.strip()):
        raise SetupError("--blobs is blank; give a folder or s3://BUCKET/PATH")
    scheme, _, rest = text.partition("://")
    if scheme.lower() == "s3" and rest:
        parts = urlsplit(text)
        if not re.fullmatch(r"[\w.-]+", parts.netloc) or parts.query:
            raise SetupError("--blobs must look like s3://BUCKET/PATH; give the rest in AWS_* variables")
        return f"s3://{parts.netloc}{parts.path.rstrip('/')}"
    if "://" in text and not (scheme.lower() == "file" and rest):
        raise SetupError("--blobs must be a folder, file:///FOLDER or s3://BUCKET/PATH")
    folder = Path(unquote(rest) if rest else text).expanduser().absolute()
    if create:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(f"--blobs: cannot make the folder {folder}: {error.strerror}") from None
    return str(folder)


def open_blobs(location: str | None, prefix: str) -> "Blobs | None":
    return None if location is None else Blobs(location, prefix)


class Store:
    """A bounded way into the store. Every call raises `Unreachable` if it cannot do its work."""

    def __init__(self, location: str, prefix: str) -> None:
        """`location` is from `check_blobs`."""
        self.location, self.prefix = location, prefix
        self._folder = None if location.startswith("s3://") else Path(location)
        self._stem = f"{prefix}/"
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._answered_at = -float("inf")

    @asynccontextmanager
    async def _calling(self, size: int = 0) -> AsyncIterator["LocalStore | S3Store"]:
        asked = time.monotonic()
        try:
            async with self._turns:
                # A long queue is no fault, as long as the store is working through it.
                if time.monotonic() - max(asked, self._answered_at) > _QUEUE_SECONDS:
                    raise TimeoutError
                async with asyncio.timeout(CALL_SECONDS + size / MIB):
                    await self._require_folder()
                    yield self._store
                self._answered_at = time.monotonic()
        except Exception as error:  # obstore raises its own errors, and several of Python's
            cause = str(error).partition("\n")[0] or "no answer in time"
            logger.warning("the store for blobs is not available", cause=cause, every=10)
            raise Unreachable(cause) from None

    async def _require_folder(self) -> None:
        # In a thread, because a network file system can hang.
        if self._folder is not None and not await run(self._folder.is_dir):
            raise OSError(f"there is no folder {self._folder}")

    @cached_property
    def _store(self) -> "LocalStore | S3Store":
        # obstore starts threads, so it is imported only after the workers are forked.
        from obstore.store import LocalStore, S3Store

        if self._folder is not None:
            return LocalStore(self._folder)
        return S3Store.from_url(
            self.location,
            disable_bulk_delete=True,  # some stores lack `POST ?delete`, and all have DELETE
            # Plain HTTP is used only where the operator's endpoint says so.
            client_options={"allow_http": True, "connect_timeout": timedelta(seconds=2)},
            retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=2)},
        )


class Blobs(Store):
    """The bodies of large messages."""

    async def put(self, partition: int, mark: str, body: bytes) -> str:
        """Returns the new blob's name."""
        name = new_name(partition, mark, await _checksum(body))
        async with self._calling(len(body)) as store:
            await store.put_async(self._stem + name, body, use_multipart=False)
            if self._folder is not None:
                await run(_sync, self._folder / self._stem / name)
        return name

    async def get(self, name: str, size: int) -> bytes | None:
        """None if the blob is gone for good, or is not what was written."""
        async with self._calling(size) as store:
            try:
                found = await store.get_async(self._stem + name)
            except FileNotFoundError:
                # A missing bucket or folder gives the same answer, and may come back.
                await anext(store.list(self._stem + name, chunk_size=1), None)
                await self._require_folder()
                return None
            if found.meta["size"] != size:
                return None
            body = bytes(await found.bytes_async())
        checksum = checksum_of(name)
        return body if checksum is None or checksum == await _checksum(body) else None

    async def delete(self, names: Sequence[str]) -> None:
        await asyncio.gather(*map(self._delete, filter(NAME.fullmatch, names)))

    async def _delete(self, name: str) -> None:
        async with self._calling() as store:
            with suppress(FileNotFoundError):
                await store.delete_async(self._stem + name)

    async def orphan_candidates(self, partition: int, mark: str, moment: float) -> AsyncIterator[list[str]]:
        """One owner's blobs from before `moment`, some at a time. Unfinished files are deleted outright."""
        start = start_of(partition, mark)
        if self._folder is not None:
            await run(_delete_unfinished, self._folder / self._stem / start, moment)
        async for found in self._list(start.removesuffix(mark)):
            old = (name for name, facts in found.items() if facts["last_modified"].timestamp() < moment)
            yield [name for name in old if name.startswith(start)]

    async def sizes(self) -> AsyncIterator[dict[str, int]]:
        """Every blob under the prefix, whoever wrote it, some at a time."""
        async for found in self._list(""):
            yield {name: facts["size"] for name, facts in found.items()}

    async def _list(self, folder: str) -> AsyncIterator[dict[str, "ObjectMeta"]]:
        """Files whose names are not those of blobs are left out."""
        async with self._calling() as store:
            listing = store.list(self._stem + folder, chunk_size=200)
        while True:
            async with self._calling():
                if (chunk := await anext(listing, None)) is None:
                    return
            named = ((each["path"].removeprefix(self._stem), each) for each in chunk)
            yield {name: facts for name, facts in named if NAME.fullmatch(name)}


async def _checksum(body: bytes) -> int:
    return await asyncio.to_thread(crc32, body)  # zlib releases the GIL, so the loop runs on


def _delete_unfinished(start: Path, moment: float) -> None:
    """A writer that is killed while it writes to a folder leaves a file that obstore does not list."""
    with suppress(OSError):  # the next sweep tries again
        for file in start.parent.glob(f"{start.name}*#*"):
            if _UNFINISHED.fullmatch(file.name) and file.stat().st_mtime < moment:
                file.unlink()


def _sync(file: Path) -> None:
    """Redis may hold the reference through a power cut, so the disk must hold the body."""
    for path in file, *file.parents[:3]:  # the folders may be new too
        sync(path)
