"""Files in a store that is a folder. Every function blocks, so callers use a thread."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path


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
    for path, (_, chunks) in zip(paths, files, strict=True):
        with path.open("xb") as file:
            file.writelines(chunks)
    for path in *paths, *folders:
        sync(path)


def read_range(path: Path, start: int, length: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(min(length, os.fstat(file.fileno()).st_size))


def sizes_in(folder: Path) -> dict[str, int]:
    sizes = {}
    with suppress(FileNotFoundError), os.scandir(folder) as files:
        for file in files:
            with suppress(FileNotFoundError):
                sizes[file.name] = file.stat().st_size
    return sizes
