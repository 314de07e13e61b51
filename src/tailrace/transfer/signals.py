"""Ending an export or an import on a signal. Both are safe to kill at any point, so the process just exits.

asyncio's own Ctrl-C takes effect at the next `await`, which never comes while a pipe is stalled.
"""

import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_STDERR = 2
_CLEAR_BAR = "\r\x1b[2K\x1b[?25h"  # and show the cursor again


@contextmanager
def ending_on_signals(last_words: str, leftover: Path | None) -> Iterator[None]:
    def end(number: int, frame: object) -> None:
        with suppress(OSError):
            if leftover is not None:
                leftover.unlink(missing_ok=True)
            os.write(_STDERR, f"{_CLEAR_BAR * os.isatty(_STDERR)}{last_words}\n".encode())
        os._exit(128 + number)

    with ExitStack() as handlers:
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                handlers.callback(signal.signal, number, signal.signal(number, end))
        yield
