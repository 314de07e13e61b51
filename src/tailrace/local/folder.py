"""The dev stack's data folder: its rules, its secrets, its lock, and the ports of the stack that holds it."""

import fcntl
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

import msgspec

from tailrace.local.ports import address
from tailrace_shared.model.problems import SetupError
from tailrace_shared.model.text import decode

DEFAULT_FOLDER = Path(".tailrace")
API_KEY = "TAILRACE_API_KEY"
EDGE_KEY = "TAILRACE_EDGE_KEY"
TOKEN_SECRET = "TAILRACE_TOKEN_SECRET"
HOOK_SECRET = "TAILRACE_HOOK_SECRET"

_RULES = """\
# Channel rules for `tailrace dev`. A change applies as you save it.
# The first rule that matches wins, so put yours above this one.

[[channels]]
match = "*"              # * is the only wildcard
subscribe = "anyone"     # or "token"; covers history too
publish = "token"        # who may post through an edge; or "backend" (nobody), or "anyone"
client_events = "any"    # in public, list the names that clients may post, such as ["comment"]
# keep_messages = 1000   # the default is "all"
# keep_for = "30d"       # the default is "forever"
"""
_HIBERNATING = 'hibernate_after = "1m"   # quiet channels move to blobs/; the default is "never"\n'
# Earlier versions wrote this limit into the folder. `rules` removes it, since the user never asked for it.
_TRIMMING = b'keep_messages = 10000    # or "all"'
_EARLIER_RULES = "7a5f6e6f3861f7a8"  # how the SHA-256 of their whole file starts
_KEEPING = b'keep_messages = "all"    # or a number'


class RunningStack(msgspec.Struct, frozen=True):
    """Ports, not addresses, so that nothing in the folder can send a key off this machine."""

    writer_port: int
    edge_ports: list[int]
    key_in_folder: bool

    @property
    def writer(self) -> str:
        return address(self.writer_port)

    @property
    def edges(self) -> list[str]:
        return [address(port) for port in self.edge_ports]


DEFAULT_STACK = RunningStack(writer_port=8081, edge_ports=[8080, 8082], key_in_folder=False)


class DevFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = path / "dev.lock"
        self._stack = path / "stack.json"

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Make the folder if need be, and lock other stacks out until the block or the process ends."""
        if not self.path.exists():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.path / ".gitignore").write_text("*\n")
        with self._lock.open("a") as lock:
            deadline = time.monotonic() + 0.3  # `running` takes the lock too, for an instant
            while not _try_lock(lock, fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise SetupError(
                        f"Another `tailrace dev` is using {self.path}. Stop it, or give this one its own "
                        "folder with --data and its own ports."
                    )
                time.sleep(0.02)
            self._stack.unlink(missing_ok=True)
            try:
                yield
            finally:
                self._stack.unlink(missing_ok=True)

    def announce(self, stack: RunningStack) -> None:
        write_private(self._stack, msgspec.json.encode(stack).decode())

    def running(self) -> RunningStack | None:
        """The stack that holds this folder now. A dead stack's ports may belong to another program."""
        try:
            with self._lock.open() as lock:
                if _try_lock(lock, fcntl.LOCK_SH):
                    return None
            return msgspec.json.decode(self._stack.read_bytes(), type=RunningStack)
        except (OSError, ValueError, msgspec.DecodeError):
            return None

    def rules(self, report: Callable[[str], None], own_redis: bool = True) -> Path:
        """The folder's rule file, written on first use and the user's own from then on.

        Another Redis outlives this folder, so its channels are not moved here unasked.
        """
        path, usual = self.path / "tailrace.toml", _RULES + _HIBERNATING * own_redis
        if not path.exists():
            write_private(path, usual)
        elif not own_redis and _HIBERNATING.encode() in path.read_bytes():
            report(f"{path} has hibernate_after, so quiet channels of that Redis move to this stack's blobs.")
        elif _TRIMMING in (text := path.read_bytes()):
            untouched = sha256(text).hexdigest().startswith(_EARLIER_RULES)
            path.write_bytes(usual.encode() if untouched else text.replace(_TRIMMING, _KEEPING))
            report(f'{path} had keep_messages = 10000 from an earlier version, and now says "all".')
        return path

    def secret_file(self, variable: str) -> Path:
        """The file of the secret that is used when `variable` is unset: `api-key` for TAILRACE_API_KEY."""
        return self.path / variable.removeprefix("TAILRACE_").lower().replace("_", "-")

    def secret(self, variable: str) -> str:
        """The secret that is used when `variable` is unset, generated on first use."""
        path = self.secret_file(variable)
        if not (path.exists() and path.read_bytes().strip()):
            # Standard Webhooks wants a prefix and base64, which 64 hex digits also are.
            prefix = "whsec_" if variable == HOOK_SECRET else ""
            write_private(path, prefix + secrets.token_hex(32) + "\n")
        return decode(path.read_bytes()).strip()


def write_private(path: Path, text: str) -> None:
    """Write a file whole or not at all, readable by its owner only."""
    with NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as draft:
        draft.write(text)
    os.replace(draft.name, path)


def _try_lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
