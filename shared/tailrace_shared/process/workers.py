"""Several worker processes behind one port, and the parent that replaces any that dies."""

import mmap
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Sequence

import structlog
from msgspec import Struct

logger = structlog.get_logger()

SETUP_FAILED = 78  # a worker's exit status for a fault that a new worker would meet too
_RESTART_SECONDS = 0.5  # at least this long between two starts of one worker
_STOP = {signal.SIGTERM, signal.SIGINT}
_AWAITED = {*_STOP, signal.SIGCHLD, signal.SIGALRM}
_CHORE_SECONDS = 0.2


class Worker(Struct):
    """One process's place among the workers."""

    number: int
    listener: socket.socket
    _ready: mmap.mmap  # a byte for each worker, which all share
    parent: int | None  # a pipe that closes when the parent dies

    def set_ready(self, ready: bool) -> None:
        self._ready[self.number] = ready

    @property
    def all_ready(self) -> bool:
        """A probe reaches any one worker, so each must answer for all."""
        return self._ready.find(b"\0", 0) < 0


def run_workers(
    listeners: Sequence[socket.socket], work: Callable[[Worker], int], chore: Callable[[], None]
) -> int:
    """Run `work` once for each listener, until a signal says stop. Returns the exit status.

    `chore` is repeated meanwhile, in one process and outside any event loop.
    """
    ready = mmap.mmap(-1, len(listeners))
    if len(listeners) == 1:
        threading.Thread(target=_repeat, args=[chore], daemon=True).start()
        return work(Worker(0, listeners[0], ready, None))
    watch, held = os.pipe()
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    signal.signal(signal.SIGCHLD, lambda *_: None)  # some systems drop a signal that is ignored by default
    children: dict[int, tuple[int, float]] = {}

    def start(number: int) -> None:
        # We keep each listener open, so connections that queue for a dead worker wait for the next one.
        if pid := os.fork():
            children[pid] = number, time.monotonic()
            return
        status = 1
        try:
            os.close(held)
            os.setpgid(0, 0)  # Ctrl-C reaches the parent, which tells each worker once
            for other in {*listeners} - {listeners[number]}:
                other.close()
            status = work(Worker(number, listeners[number], ready, watch))
        except BaseException:
            logger.exception("a worker failed", worker=number)
        finally:
            os._exit(status)

    def stop(number: int = signal.SIGTERM) -> None:
        for listener in listeners:
            listener.close()
        for pid in children:
            os.kill(pid, number)

    for number in range(len(listeners)):
        start(number)
    stopping, result = False, 0
    signal.setitimer(signal.ITIMER_REAL, _CHORE_SECONDS, _CHORE_SECONDS)  # no thread, since we fork
    while children:
        if (received := signal.sigwait(_AWAITED)) in _STOP:
            stop(received if stopping else signal.SIGTERM)
            stopping = True
        elif received == signal.SIGALRM:
            chore()
        while children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] not in children:
                continue  # as process 1 we inherit orphans
            number, started = children.pop(ended[0])
            status = os.waitstatus_to_exitcode(ended[1])
            if status == SETUP_FAILED and not stopping:
                stopping, result = True, SETUP_FAILED
                stop()
            elif not stopping:
                logger.warning("a worker died, and is being replaced", worker=number, status=status)
                time.sleep(max(0.0, started + _RESTART_SECONDS - time.monotonic()))
                ready[number] = ready[number] or status == 0  # a clean exit must not fail /readyz
                start(number)
    return result


def _repeat(chore: Callable[[], None]) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they are for the main thread
    while True:
        time.sleep(_CHORE_SECONDS)
        chore()
