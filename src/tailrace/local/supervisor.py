"""Starting, restarting and stopping a list of processes. It knows nothing of what they are."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tailrace_shared.model.problems import SetupError

# All in seconds.
_TICK = 0.05
_START_LIMIT = 30.0  # a slow machine replaying a large Redis log
_STOP_LIMIT = 10.0  # after which SIGKILL
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.25, 8.0  # before a restart; doubles while a process keeps dying

_PR_SET_PDEATHSIG = 1
_STDERR = 2


@dataclass(frozen=True)
class Service:
    name: str
    command: Sequence[str | Path]
    environment: Mapping[str, str]
    is_ready: Callable[[], bool]
    log: Path | None = None  # where its output goes, if not to our stderr
    if_slow: str = ""  # what to check when it runs but never gets ready
    reloads: bool = False  # on SIGHUP


def supervise(
    stages: Sequence[Sequence[Service]],
    on_ready: Callable[[], None],
    report: Callable[[str], None],
    must_reload: Callable[[bool], bool],
) -> None:
    """Start each stage once the one before is ready, and restart what dies. Stop them in reverse order.

    `must_reload` is asked often, and is told whether a SIGHUP has come.
    """
    hangups: list[int] = []
    must_stop = _catch_signals(hangups)
    children: list[_Child] = []
    with ExitStack() as started:
        for services in stages:
            stage: list[_Child] = []
            started.callback(_stop, stage)
            stage.extend(map(_Child, services))
            while not all(child.is_ready() for child in stage):
                time.sleep(_TICK)
                if must_stop():
                    return
            children += stage
        on_ready()
        while not must_stop():
            for child in children:
                child.restart_if_dead(report)
            if must_reload(bool(hangups and hangups.pop())):
                for child in children:
                    child.reload()
            time.sleep(_TICK)


def _catch_signals(hangups: list[int]) -> Callable[[], bool]:
    """Returns a function that says whether a stop signal has come, or the terminal has closed.

    SIGHUP alone does not tell, since it also asks for a reload.
    """
    caught: list[int] = []
    # Under nohup, the user has asked us to outlive the terminal.
    nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGQUIT:
        signal.signal(number, lambda number, frame: caught.append(number))
    signal.signal(signal.SIGHUP, lambda number, frame: hangups.append(number))
    needed = [] if nohup else [has for has in (partial(os.isatty, _STDERR), _has_terminal) if has()]
    return lambda: bool(caught) or not all(has() for has in needed)


def _has_terminal() -> bool:
    """Whether we have a controlling terminal, wherever our output goes."""
    try:
        os.close(os.open(os.ctermid(), os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


class _Child:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._backoff = _FIRST_BACKOFF
        self._spawn()

    def _spawn(self) -> None:
        service = self._service
        with service.log.open("ab") if service.log else nullcontext(sys.stderr) as output:
            # A session of its own keeps Ctrl-C from the child, so that we choose the order of stopping.
            self.process = subprocess.Popen(
                service.command,
                env=service.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=_end_with_parent if sys.platform == "linux" else None,
            )
        self._started_at = time.monotonic()
        self.restart_at: float | None = None

    def is_ready(self) -> bool:
        """Raises if the process has died while starting, or has taken too long."""
        service = self._service
        if self.process.poll() is not None:
            failure = f"{self._how_it_ended()} while starting."
        elif service.is_ready():
            return True
        elif time.monotonic() - self._started_at > _START_LIMIT:
            failure = f"{service.name} was not ready after {_START_LIMIT:.0f} s. {service.if_slow}".strip()
        else:
            return False
        if service.log:
            lines = service.log.read_text(errors="replace").splitlines()[-8:]
            failure += "\n".join([f" The end of {service.log}:", *lines])
        raise SetupError(failure)

    def restart_if_dead(self, report: Callable[[str], None]) -> None:
        now = time.monotonic()
        if self.restart_at is not None:
            if now >= self.restart_at:
                self._spawn()
                report(f"{self._service.name} was started again, as process {self.process.pid}.")
        elif self.process.poll() is not None:
            self.kill_group()
            lasted = now - self._started_at > _LONGEST_BACKOFF
            self._backoff = _FIRST_BACKOFF if lasted else min(self._backoff * 2, _LONGEST_BACKOFF)
            self.restart_at = now + self._backoff
            report(f"{self._how_it_ended()}.")

    def reload(self) -> None:
        if self._service.reloads:
            self.process.send_signal(signal.SIGHUP)

    def kill_group(self) -> None:
        """End the process and whatever it started, which would otherwise keep its port."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def _how_it_ended(self) -> str:
        name, code = self._service.name, self.process.returncode
        return f"{name} was ended by signal {-code}" if code < 0 else f"{name} exited with status {code}"


def _end_with_parent() -> None:
    """Have Linux stop the child even if we get SIGKILL, and cannot stop it ourselves."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _stop(stage: list[_Child]) -> None:
    # A child that awaits a restart is gone already, and its process ID may be someone else's by now.
    children = [child for child in stage if child.restart_at is None]
    for child in children:
        child.process.terminate()
    deadline = time.monotonic() + _STOP_LIMIT
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(deadline - time.monotonic())
        child.kill_group()
