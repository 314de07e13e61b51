"""Fetching conda-forge's build of a program, such as `redis-server`, into the user's cache."""

import fcntl
import hashlib
import platform
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

from tailrace_shared.model.problems import SetupError

# Marks an install as complete. A package embeds its prefix, so it cannot be installed elsewhere and renamed.
_MARKER = ".whole"


class ProgramMissing(SetupError):
    """A program is not here and could not be fetched. The message says what to install."""


def fetch_program(name: str, spec: str) -> Path:
    """`name` from the conda-forge package that `spec` matches, such as "redis-server 8.*". Fetched once."""
    # One home folder may be mounted on machines of several kinds.
    digest = hashlib.sha256(f"{spec} {sys.platform} {platform.machine()}".encode()).hexdigest()[:8]
    prefix = user_cache_path("tailrace") / "programs" / "-".join([*re.findall(r"[A-Za-z0-9]+", spec), digest])
    program = prefix / "bin" / name
    if _is_installed(prefix, program):
        return program
    if find_spec("rattler") is None:
        raise ProgramMissing(
            f"{name} is needed. Install it with your system's package manager, or install Tailrace's "
            "`local` extra (pip install py-rattler), which fetches it from conda-forge."
        )
    try:
        _install_once(spec, prefix, program)
    except OSError as error:
        raise ProgramMissing(
            f"Could not fetch {spec}: {error}. Install {name} with your system's package manager, "
            "or point XDG_CACHE_HOME at a folder that can be written to."
        ) from error
    return program


def _is_installed(prefix: Path, program: Path) -> bool:
    return (prefix / _MARKER).exists() and program.exists()


def _install_once(spec: str, prefix: Path, program: Path) -> None:
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"Waiting for another process that is fetching {spec} ...", file=sys.stderr, flush=True)
            fcntl.flock(lock, fcntl.LOCK_EX)
        if _is_installed(prefix, program):
            return
        print(f"Fetching {spec} from conda-forge, once, into {prefix} ...", file=sys.stderr, flush=True)
        shutil.rmtree(prefix, ignore_errors=True)  # whatever an interrupted fetch left
        # The child holds the lock too, so nobody clears the folder under it if this process is killed.
        fetch = subprocess.run(
            [sys.executable, "-P", "-m", "tailrace.local.conda_forge", spec, prefix],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            pass_fds=[lock.fileno()],
            text=True,
        )
        if fetch.returncode != 0:
            cause = fetch.stdout.strip() or f"exit status {fetch.returncode}"
            raise ProgramMissing(
                f"Could not fetch {spec} from conda-forge: {cause}\n"
                f"Try again, or install {program.name} with your system's package manager."
            )
        if not program.exists():
            raise ProgramMissing(f"conda-forge's {spec} has no program called {program.name}.")
        (prefix / _MARKER).touch()
