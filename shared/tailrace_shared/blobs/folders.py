"""Files in a store that is a folder. The functions block, so callers go through `run`."""

import asyncio
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

# A hung mount keeps every thread that touches it, so these are not the loop's own, which name lookups need.
_THREADS = ThreadPoolExecutor(32, "folder")


async def run(function: Callable[[*Ts], T], *arguments: *Ts) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, function, *arguments)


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
