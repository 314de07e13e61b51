"""A child process that can be killed, paused and restarted, with its output in a file."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress

from . import launching
from .ports import is_listening
from .waiting import PATIENCE, wait_until


def _all_pids():
    if os.path.exists("/proc/self"):
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    return [int(word) for word in subprocess.check_output(["ps", "-A", "-o", "pid="]).split()]


class Managed:
    """Runs for the length of a `with` block. A subclass has `start` and `kill`."""

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()


class Process(Managed):
    """A server on `port`. Leaving its `with` block ends it and everything that it started.

    With `fresh`, a `tailrace` command gets a new Python: see `launching.py`.
    """

    def __init__(self, command, *, port, log_path, env=None, cwd=".", fresh=False):
        self.command = [str(word) for word in command]
        self.port = port
        self.log_path = log_path
        self.env = env
        self.cwd = cwd
        self.fresh = fresh
        self._child = None

    @property
    def pid(self):
        return self._child.pid

    @property
    def running(self):
        return self._child is not None and self._child.poll() is None

    @property
    def log(self):
        """Standard output and error, of every run so far."""
        return self.log_path.read_text(errors="replace")

    def family(self):
        """Its process ID and those of everything that it started."""
        members = set()
        for pid in _all_pids():
            with suppress(OSError):
                if os.getsid(pid) == self.pid:
                    members.add(pid)
        return members

    def is_ready(self):
        return is_listening(self.port)

    def launch(self):
        """Start without waiting, so that several can start at once."""
        assert not self.running, "already running"
        with self.log_path.open("ab") as log:
            self._child = launching.start(
                self.command,
                env=self.env,
                cwd=self.cwd,
                fresh=self.fresh,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # its session is how we find its workers, even orphaned ones
            )
        return self

    def wait_ready(self):
        with self._showing_log():
            wait_until(lambda: not self.running or self.is_ready(), "the server to be ready")
            assert self.running, f"it exited with status {self._child.returncode}"
        return self

    def start(self):
        return self.launch().wait_ready()

    def wait(self, timeout=PATIENCE):
        """Wait for it to exit, and return its status."""
        with self._showing_log():
            return self._child.wait(timeout)

    def send_signal(self, number):
        """Signal the main process alone, as a supervisor would."""
        self._child.send_signal(number)

    def terminate(self):
        """SIGTERM, and wait for the exit status."""
        self.send_signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        """SIGKILL it and its workers."""
        if self._child is None:
            return
        self._signal_family(signal.SIGKILL)
        self._child.wait()
        self._child = None

    def restart(self):
        """Kill it and start it again on the same port."""
        self.kill()
        wait_until(lambda: not is_listening(self.port), "its workers to let go of the port")
        return self.start()

    @contextmanager
    def paused(self):
        """Frozen, with its sockets open: what a hung host looks like from outside."""
        self._signal_family(signal.SIGSTOP)
        try:
            yield self
        finally:
            if self.running:
                self._signal_family(signal.SIGCONT)

    def _signal_family(self, number):
        self._child.send_signal(number)  # the parent first, or it would replace its workers
        for pid in self.family():
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    @contextmanager
    def _showing_log(self):
        try:
            yield
        except Exception as error:
            error.add_note(f"$ {' '.join(self.command)}\n{self.log[-4000:]}")
            raise
