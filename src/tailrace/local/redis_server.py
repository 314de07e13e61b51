"""The dev stack's own Redis: which program it is, how it is set up, and how other commands find it."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tailrace.local.folder import DevFolder, write_private
from tailrace.local.ports import HOST, accepts
from tailrace.local.programs import fetch_program
from tailrace.local.supervisor import Service
from tailrace_shared.connections.address import RedisAddress

REDIS_PASSWORD = "TAILRACE_REDIS_PASSWORD"
_OLDEST = (7, 0)  # scripts with flags


def find_redis(report: Callable[[str], None]) -> Path:
    """Redis or Valkey from PATH if it is new enough, else conda-forge's Redis."""
    for program in filter(None, map(shutil.which, ["redis-server", "valkey-server"])):
        version = _version(program)
        if version and version >= _OLDEST:
            return Path(program).absolute()
        found = "is version {}.{}".format(*version) if version else "does not tell its version"
        report(f"Not using {program}: it {found}, and Tailrace needs 7.0 or later.")
    return fetch_program("redis-server", "redis-server 8.*")


def redis_service(program: Path, folder: DevFolder, port: int, password: str) -> Service:
    home = folder.path.absolute() / "redis"
    home.mkdir(mode=0o700, exist_ok=True)
    settings = {
        "bind": HOST,
        "port": str(port),
        "requirepass": password,
        "dir": str(home),
        "save": "",
        "appendonly": "yes",
        "appendfsync": "always",
        "stream-node-max-bytes": "512",
        # The next run may find an older Redis on PATH, which could not read this one's snapshot.
        "aof-use-rdb-preamble": "no",
    }
    config = home / "redis.conf"
    write_private(config, "".join(f"{name} {_quoted(value)}\n" for name, value in settings.items()))
    log = home / "redis.log"
    log.unlink(missing_ok=True)
    environment = {**os.environ, "LC_ALL": "C"}  # Redis will not start in a locale that is not installed
    return Service("Redis", [program, config], environment, partial(accepts, port), log=log)


def dev_redis(folder: DevFolder) -> RedisAddress | None:
    """None if `tailrace dev` was given --redis: an earlier run's port must then not be sent the password."""
    home = folder.path / "redis"
    try:
        *_, pid = re.findall(rb"(?m)^(\d+):M ", (home / "redis.log").read_bytes())
        if not home.samefile(Path("/proc", pid.decode(), "cwd")):
            return None
        [port] = re.findall(rb'(?m)^port "(\d+)"', (home / "redis.conf").read_bytes())
        password = folder.secret_file(REDIS_PASSWORD).read_text().strip()
    except (OSError, ValueError):
        return None
    return RedisAddress("single", ((HOST, int(port)),), login=("default", password))


def _version(program: str) -> tuple[int, int] | None:
    try:
        output = subprocess.run([program, "--version"], capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(rb"\bv=(\d+)\.(\d+)", output)
    return (int(found[1]), int(found[2])) if found else None


def _quoted(value: str) -> str:
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\x{b:02x}" for b in os.fsencode(value))
    return f'"{"".join(plain)}"'
