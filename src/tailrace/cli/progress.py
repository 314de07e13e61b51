"""A progress bar on standard error, if that is a terminal."""

import fcntl
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import BinaryIO


@contextmanager
def progress_bar(title: str, measure: Callable[[], tuple[float | None, str]]) -> Iterator[None]:
    """`measure` gives the share that is done, if known, and a count in words. Another thread calls it."""
    with ExitStack() as held:
        if sys.stderr.isatty() and _claim_terminal(held):
            held.enter_context(_drawing(title, measure))
        yield


def _claim_terminal(held: ExitStack) -> bool:
    """In `export | import`, two bars would overwrite each other, so only the first is drawn."""
    try:
        terminal = os.open(os.ttyname(sys.stderr.fileno()), os.O_WRONLY | os.O_NOCTTY)
        held.callback(os.close, terminal)
        fcntl.flock(terminal, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # another user's terminal cannot be opened, but can be drawn on
        return not isinstance(error, BlockingIOError)
    return True


def _drawing(title: str, measure: Callable[[], tuple[float | None, str]]) -> AbstractContextManager[object]:
    from rich.console import Console
    from rich.live import Live
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    words = TextColumn("{task.fields[count]}", markup=False)
    bar = Progress(TextColumn(title), BarColumn(), TaskProgressColumn(), words, TimeElapsedColumn())
    task = bar.add_task(title, total=None, count="")

    def drawn() -> Progress:
        share, count = measure()
        bar.update(task, total=None if share is None else 1, completed=share, count=count)
        return bar

    return Live(console=Console(stderr=True), get_renderable=drawn, transient=True, redirect_stdout=False)


def share_read(file: BinaryIO) -> float | None:
    """How much of `file` has been read, from 0 to 1. None for a pipe."""
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode) or not status.st_size:
        return None
    return os.lseek(file.fileno(), 0, os.SEEK_CUR) / status.st_size


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
