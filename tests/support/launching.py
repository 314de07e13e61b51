"""Starting programs, and `tailrace` without the second that a new Python spends on imports.

`start` and `run` stand in for `subprocess.Popen` and `subprocess.run`. On Linux they have `fork_server.py`
fork a `tailrace(...)` command, which is then our child like any other. A test of start-up itself, or of a
process's memory, passes `fresh=True` for a new Python.
"""

import atexit
import ctypes
import functools
import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from .waiting import PATIENCE

_TAILRACE = [sys.executable, "-m", "tailrace"]
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "MALLOC_", "TZ")  # by Python or libc, so too late in a fork
_FORK_OPTIONS = {"stdin", "stdout", "stderr", "cwd", "env", "text", "start_new_session"}
_PR_SET_CHILD_SUBREAPER = 36
_one_at_a_time = threading.Lock()

# Variables for a client that speaks no TLS. Reading the system's certificates is half the cost of a command.
NO_CERTIFICATES = {"SSL_CERT_FILE": "", "SSL_CERT_DIR": str(Path(__file__).parent)}


def tailrace(*words):
    """The command line that runs `tailrace WORDS` from the environment under test."""
    return [*_TAILRACE, *map(str, words)]


def clean_environment(extra=None):
    """Our environment less the developer's own Tailrace settings. In `extra`, None unsets."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TAILRACE_")}
    # Without cached bytecode, every new Python would compile the product again.
    inherited |= {"PYTHONDONTWRITEBYTECODE": None, "PYTHONUNBUFFERED": None}
    return {name: value for name, value in (inherited | (extra or {})).items() if value is not None}


def start(command, *, env=None, fresh=False, **options):
    """A `subprocess.Popen`, by default in the `clean_environment`."""
    env = clean_environment() if env is None else env
    forkable = (
        sys.platform == "linux"
        and command[: len(_TAILRACE)] == _TAILRACE
        and options.keys() <= _FORK_OPTIONS
        and _read_at_start(env) == _fork_server()[1]
    )
    return (_Fork if forkable and not fresh else subprocess.Popen)(command, env=env, **options)


def run(command, *, timeout=PATIENCE, **options):
    """Run it to its end, and return a `CompletedProcess` that holds its output as text."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with start(command, text=True, **pipes | options) as child:
        try:
            output, errors = child.communicate(timeout=timeout)
        finally:
            child.kill()
    return subprocess.CompletedProcess(command, child.returncode, output, errors)


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


@functools.cache
def _fork_server():
    """The socket to it, and what its Python has read from the environment."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    env = clean_environment()
    with theirs:
        program = Path(__file__).with_name("fork_server.py")
        server = subprocess.Popen([sys.executable, "-P", program], stdin=theirs, env=env)
    atexit.register(server.wait)
    atexit.register(ours.close)
    return ours, _read_at_start(env)


@contextmanager
def _adopting_orphans():
    """Only briefly: the orphaned workers of a killed server must go to init, which reaps them."""
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


class _Fork(subprocess.Popen):
    """`Popen` makes the pipes, waits and signals as ever. Only its fork and exec are replaced."""

    def __init__(self, command, *, env, cwd=".", start_new_session=False, **options):
        self._request = {
            "words": [str(word) for word in command[len(_TAILRACE) :]],
            "env": {name: os.fspath(value) for name, value in env.items()},
            "cwd": os.path.abspath(cwd),
            "new_session": start_new_session,
        }
        super().__init__(command, **options)

    def _execute_child(self, *arguments):
        ends = stdin, _, _, stdout, _, stderr = arguments[10:16]  # both ends of the three pipes
        streams = [number if end == -1 else end for number, end in enumerate([stdin, stdout, stderr])]
        server, _ = _fork_server()
        with _one_at_a_time, _adopting_orphans():
            socket.send_fds(server, [json.dumps(self._request).encode()], streams)
            replies = server.recv(16), server.recv(16)  # the fork's ID and the server's 0, in any order
        assert all(replies), "the fork server has died"
        self.pid, self._child_created = max(map(int, replies)), True
        self._close_pipe_fds(*ends)
