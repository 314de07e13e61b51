"""Finding the Redis that a running `tailrace dev` has started."""

import re
from pathlib import Path

from tailrace.local.folder import DevFolder
from tailrace.local.ports import HOST
from tailrace_shared.connections.address import RedisAddress


def dev_redis(folder: DevFolder) -> RedisAddress | None:
    """None if `tailrace dev` was given --redis: an earlier run's port must then not be sent the password."""
    home = folder.path / "redis"
    try:
        *_, pid = re.findall(rb"(?m)^(\d+):M ", (home / "redis.log").read_bytes())
        if not home.samefile(Path("/proc", pid.decode(), "cwd")):
            return None
        [port] = re.findall(rb'(?m)^port "(\d+)"', (home / "redis.conf").read_bytes())
        password = folder.secret_file("TAILRACE_REDIS_PASSWORD").read_text().strip()
    except (OSError, ValueError):
        return None
    return RedisAddress("single", ((HOST, int(port)),), login=("default", password))
