"""Starting, restarting and stopping a list of processes. It knows nothing of what they are."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

# All in seconds.
_TICK = 0.05
_START_LIMIT = 30.0  # a slow machine replaying a large Redis log
_STOP_LIMIT = 10.0  # after which SIGKILL
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0  # before a restart; doubles while a process keeps dying

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_PR_SET_PDEATHSIG = 1
_STDERR = 2


class StartFailed(Exception):
    """The stack could not start. The message says why, for a person."""


@dataclass(frozen=True)
class Service:
    name: str
    command: Sequence[str | Path]
    environment: Mapping[str, str]
    is_ready: Callable[[], bool]
    log: Path | None = None
    """Where its output goes, if not to our stderr."""
    if_slow: str = ""
    """What to check when it runs but never gets ready."""


class _Child:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.pause = _FIRST_PAUSE
        self.restart_at: float | None = None
        self.spawn()

    def spawn(self) -> None:
        service = self.service
        with service.log.open("ab") if service.log else nullcontext(sys.stderr) as output:
            # In a session of its own, Ctrl-C reaches only us, and we choose the order of stopping.
            self.process = subprocess.Popen(
                service.command,
                env=service.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=_end_with_parent if sys.platform == "linux" else None,
            )
        self.started_at = time.monotonic()
        self.restart_at = None

    def kill_group(self) -> None:
        """End it and whatever it started, which would otherwise keep its port."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def fate(self) -> str:
        code = self.process.returncode
        return f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"

    def log_tail(self) -> str:
        if self.service.log is None:
            return ""
        lines = self.service.log.read_text(errors="replace").splitlines()[-8:]
        return "\n".join([f" The end of {self.service.log}:", *lines])


def _end_with_parent() -> None:
    """Have Linux stop the child even if we are killed with no chance to."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


class Supervisor:
    """Inside `with`, stop signals are noted rather than fatal. Leaving it stops every process."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._stages: list[list[_Child]] = []
        self._signalled = False

    def __enter__(self) -> Self:
        # Under nohup, the user has asked us to outlive the terminal.
        nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        caught = [number for number in _STOP_SIGNALS if not (nohup and number == signal.SIGHUP)]
        self._needs_terminal = not nohup and os.isatty(_STDERR)
        self._handlers = {number: signal.signal(number, self._note_stop) for number in caught}
        return self

    def __exit__(self, *exception: object) -> None:
        for stage in reversed(self._stages):
            self._stop(stage)
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def start(self, stages: Sequence[Sequence[Service]]) -> bool:
        """Start each stage once the one before is ready. False if we were told to stop meanwhile."""
        for services in stages:
            stage: list[_Child] = []
            self._stages.append(stage)
            stage.extend(_Child(service) for service in services)
            if not all(self._await_ready(child) for child in stage):
                return False
        return True

    def watch(self) -> None:
        """Restart whatever ends, until we are told to stop."""
        while not self._stopping:
            for stage in self._stages:
                for child in stage:
                    self._revive(child)
            time.sleep(_TICK)

    def _note_stop(self, *signal_and_frame: object) -> None:
        self._signalled = True

    @property
    def _stopping(self) -> bool:
        # Where make leads the session (`ssh -t host make run`), it alone gets the terminal's SIGHUP.
        return self._signalled or (self._needs_terminal and not os.isatty(_STDERR))

    def _await_ready(self, child: _Child) -> bool:
        service = child.service
        while not self._stopping:
            if child.process.poll() is not None:
                raise StartFailed(f"{service.name} {child.fate()} while starting.{child.log_tail()}")
            if service.is_ready():
                return True
            if time.monotonic() - child.started_at > _START_LIMIT:
                late = f"{service.name} was not ready after {_START_LIMIT:.0f} s. {service.if_slow}"
                raise StartFailed(late.strip() + child.log_tail())
            time.sleep(_TICK)
        return False

    def _revive(self, child: _Child) -> None:
        now = time.monotonic()
        if child.restart_at is not None:
            if now >= child.restart_at:
                child.spawn()
                self._report(f"{child.service.name} was started again, as process {child.process.pid}.")
        elif child.process.poll() is not None:
            child.kill_group()
            lasted = now - child.started_at > _LONGEST_PAUSE
            child.pause = _FIRST_PAUSE if lasted else min(child.pause * 2, _LONGEST_PAUSE)
            child.restart_at = now + child.pause
            self._report(f"{child.service.name} {child.fate()}.")

    def _stop(self, stage: list[_Child]) -> None:
        # One awaiting a restart is gone already, and its process ID may be someone else's by now.
        children = [child for child in stage if child.restart_at is None]
        for child in children:
            child.process.terminate()
        deadline = time.monotonic() + _STOP_LIMIT
        for child in children:
            while child.process.poll() is None and time.monotonic() < deadline:
                time.sleep(_TICK)
            child.kill_group()
