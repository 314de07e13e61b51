"""Files in a store that is a folder. The functions block, so callers go through `run`."""

import asyncio
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from threading import Semaphore, Thread
from typing import Any, TypeVar, TypeVarTuple

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

# A hung mount keeps every thread that touches it, so these are not the loop's own, which name lookups need.
# Nor are they an executor's, for which a process waits before it exits.
_UNSTARTED, _IDLE = Semaphore(32), Semaphore(0)
_CALLS = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]()


async def run(function: Callable[[*Ts], T], *arguments: *Ts) -> T:
    if not _IDLE.acquire(blocking=False) and _UNSTARTED.acquire(blocking=False):
        Thread(target=_serve, name="folder", daemon=True).start()
    _CALLS.put((partial(function, *arguments), outcome := Future[T]()))
    return await asyncio.wrap_future(outcome)


def _serve() -> None:
    while True:
        _settle(*_CALLS.get())
        _IDLE.release()


def _settle(call: Callable[[], T], outcome: Future[T]) -> None:
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)
            del call, outcome  # or the traceback would hold an object's bytes in a cycle


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_new(root: Path, files: Sequence[tuple[str, Iterable[bytes]]]) -> None:
    """Write durably. The syncs come last, so that the files share the journal's commit."""
    paths = [root / name for name, _ in files]
    folders = {root / folder for name, _ in files for folder in Path(name).parents}
    for folder in sorted(folders - {root}):  # never the root, whose absence means that it is not mounted
        folder.mkdir(exist_ok=True)
    made = []
    try:
        for path, (_, chunks) in zip(paths, files, strict=True):
            with path.open("xb") as file:
                made.append(path)
                file.writelines(chunks)
        for path in *paths, *folders:
            sync(path)
    except OSError:
        for path in made:  # or each attempt would leave a full disk fuller
            path.unlink(missing_ok=True)
        raise


def read_range(path: Path, start: int, length: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(min(length, os.fstat(file.fileno()).st_size))


def sizes_in(folder: Path) -> dict[str, int]:
    sizes = {}
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as files:
        for file in files:
            with suppress(FileNotFoundError):
                sizes[file.name] = file.stat().st_size
    return sizes
