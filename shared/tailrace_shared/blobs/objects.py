"""Sleeping channels' objects in the blob store. An object is written once, and never changed.

A store has a *marker* for each mark that its objects bear. Without the marker it is the wrong store, such as
an unmounted folder, and counts as unreachable: its objects are not missing, and it is given no new ones.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from tailrace_shared.config.limits import MIB

from . import folders
from .object_names import MARKERS, PATH, ROOT, STALE, digest_of, is_object_name, mark_of, path_of
from .store import Blobs, Store, Unreachable

_FILES_A_CALL = 32
_UPLOAD_BYTES = 5 * MIB  # S3's smallest part; two are in memory at a time


class NewObject(NamedTuple):
    channel: bytes
    name: str
    size: int
    chunks: Iterable[bytes]  # a lazy one is read once, in another thread


class Listed(NamedTuple):
    digest: str  # of the channel's name
    name: str
    size: int
    is_flag: bool = False  # not the object itself, but the file which says that it is stale

    @property
    def path(self) -> str:
        return path_of(self.digest, self.name)


class Objects(Store):
    """Each instance has its own turns at the store, so that a job's calls do not hold up readers."""

    def __init__(self, blobs: Blobs) -> None:
        super().__init__(blobs.location, blobs.prefix)

    async def put(self, objects: Sequence[NewObject]) -> None:
        """Write durably. After a failure any of them may be there, whole or in part, so take new names."""
        marks = {mark_of(each.name) for each in objects}
        await self.require_markers(marks)
        step = 1 if self._folder is None else _FILES_A_CALL
        calls = (self._put(objects[at : at + step]) for at in range(0, len(objects), step))
        for outcome in await asyncio.gather(*calls, return_exceptions=True):  # so that none is left running
            if outcome is not None:
                raise outcome
        await self.require_markers(marks)  # a folder may have been unmounted meanwhile

    async def _put(self, objects: Sequence[NewObject]) -> None:
        files = [(self._stem + path_of(digest_of(each.channel), each.name), each.chunks) for each in objects]
        async with self._calling(size := sum(each.size for each in objects)) as store:
            if self._folder is not None:
                await folders.run(folders.write_new, self._folder, files)
                return
            [(path, chunks)] = files
            if size > _UPLOAD_BYTES:
                await store.put_async(path, iter(chunks), chunk_size=_UPLOAD_BYTES, max_concurrency=2)
            else:
                await store.put_async(path, await asyncio.to_thread(b"".join, chunks), use_multipart=False)

    async def get(self, channel: bytes, name: str, start: int, length: int) -> bytes | None:
        """One request. Fewer bytes if the object ends sooner, and None if it is gone for good."""
        return await self.get_listed(Listed(digest_of(channel), name, 0), start, length)

    async def get_listed(self, listed: Listed, start: int, length: int) -> bytes | None:
        if not is_object_name(listed.name):
            return None
        if (found := await self._read(listed.path, start, length)) is not None:
            return found
        await self.require_markers([mark_of(listed.name)])
        return await self._read(listed.path, start, length)  # the right store may have come back in between

    async def _read(self, path: str, start: int, length: int) -> bytes | None:
        path = self._stem + path
        async with self._calling(length) as store:
            try:
                if self._folder is not None:
                    return await folders.run(folders.read_range, self._folder / path, start, length)
                return bytes(await store.get_range_async(path, start=start, length=length))
            except FileNotFoundError:
                return None
            except Exception:
                # S3 refuses a range that starts past the end.
                if self._folder is None and (await store.head_async(path))["size"] <= start:
                    return b""
                raise

    async def delete(self, objects: Sequence[tuple[bytes, str]]) -> None:
        """Each is a channel and a name. An object that is not there is no fault."""
        await self.require_markers({mark_of(name) for _, name in objects})
        paths = [path_of(digest_of(channel), name) for channel, name in objects]
        await self._delete(paths)
        await self._delete([path + STALE for path in paths])

    async def flag_stale(self, objects: Sequence[tuple[bytes, str]]) -> None:
        await self.require_markers({mark_of(name) for _, name in objects})
        for channel, name in objects:
            await self._place(path_of(digest_of(channel), name) + STALE, b"")

    async def unflag(self, listed: Listed) -> None:
        await self._delete([listed.path + STALE])

    async def _delete(self, paths: Sequence[str]) -> None:
        async def delete(path: str) -> None:
            async with self._calling() as store:
                with suppress(FileNotFoundError):
                    await store.delete_async(self._stem + path)

        await asyncio.gather(*map(delete, paths))

    async def listing(self) -> AsyncIterator[list[Listed]]:
        """Every object under the prefix, whoever wrote it, some at a time and in the order of their paths."""
        async for sizes in self._sizes(ROOT):
            matches = filter(None, map(PATH.fullmatch, sorted(sizes)))
            yield [Listed(each[1] + each[2], each[3], sizes[each[0]], bool(each[4])) for each in matches]

    async def _sizes(self, folder: str) -> AsyncIterator[dict[str, int]]:
        """The files in `folder`, or in its folders."""
        if self._folder is not None:  # obstore lists a folder in no order
            async with self._calling():
                inner = await folders.run(folders.sizes_in, self._folder / self._stem / folder)
            for name in sorted(name for name in inner if len(name) == 3):
                async with self._calling(10 * MIB):
                    sizes = await folders.run(folders.sizes_in, self._folder / self._stem / folder / name)
                yield {f"{folder}{name}/{file}": size for file, size in sizes.items()}
            return
        async with self._calling() as store:
            listing = store.list(self._stem + folder, chunk_size=1000)
        while True:
            async with self._calling():
                if (chunk := await anext(listing, None)) is None:
                    return
            yield {each["path"].removeprefix(self._stem): each["size"] for each in chunk}

    async def place_marker(self, mark: str) -> None:
        """Declare that this is the store for the objects of `mark`."""
        await self._place(MARKERS + mark, b"Tailrace keeps sleeping channels here. Keep this file.\n")

    async def _place(self, path: str, text: bytes) -> None:
        path = self._stem + path
        async with self._calling() as store:
            if self._folder is None:
                await store.put_async(path, text, use_multipart=False)
            else:
                with suppress(FileExistsError):
                    await folders.run(folders.write_new, self._folder, [(path, [text])])

    async def is_there(self, *names: str) -> bool:
        """After a fault with these objects: whether their store answers, so that others are worth trying."""
        try:
            await self.require_markers(set(map(mark_of, names)))
        except Unreachable:
            return False
        return True

    async def require_markers(self, marks: Iterable[str]) -> None:
        for mark in marks:
            async with self._calling() as store:
                try:
                    await store.head_async(path := self._stem + MARKERS + mark)
                except FileNotFoundError:
                    raise OSError(
                        f"this is not the store of the sleeping channels: it lacks {path}"
                    ) from None
