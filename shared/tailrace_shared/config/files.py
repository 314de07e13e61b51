"""Reading the files that settings come from, and telling when one has changed."""

import fcntl
import os
import signal
import stat
import sys
from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    identity: tuple[int, int]  # a rename or a swapped link changes it, and writing in place does not
    content: tuple[int, int]
    touched: int  # also by chmod


WATCHED: dict[Path, Stamp | None] = {}  # each file that this process has read, as it was just before
_PIPED: dict[Path, bytes] = {}


def read(path: Path) -> bytes:
    """A pipe, such as a shell's `<(…)`, can be read only once, so its first content stands."""
    if path in _PIPED:
        return _PIPED[path]
    watch(path)
    data = path.read_bytes()
    if WATCHED[path] is None and not path.is_file():
        _PIPED[path] = data
    return data


def read_unwatched(path: Path) -> bytes:
    """For a worker's own reads, which must not hide a change from the watcher."""
    return _PIPED.get(path) or path.read_bytes()


def watch(path: Path) -> None:
    WATCHED[path] = stamp(path)


def stamp(path: Path) -> Stamp | None:
    """None unless it is a regular file. Links are followed."""
    try:
        found = path.stat()
    except OSError:
        return None
    if not stat.S_ISREG(found.st_mode):
        return None
    return Stamp((found.st_dev, found.st_ino), (found.st_size, found.st_mtime_ns), found.st_ctime_ns)


def is_being_written(path: Path) -> bool:
    """Linux tells a file's owner, by refusing a read lease. Anywhere else the answer is no."""
    if sys.platform != "linux" or stamp(path) is None:
        return False
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:  # closing it ends the lease
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # for a broken lease; the usual SIGIO kills
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
