"""A server's worker processes, as Linux's /proc shows them."""

import os
from contextlib import suppress
from pathlib import Path

LISTENING, ESTABLISHED = "0A", "01"


def alive(server):
    """The server's processes, less the dead ones that nobody has collected yet."""
    members = set()
    for pid in server.family():
        with suppress(OSError):
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z":
                members.add(pid)
    return members


def workers(server, state=LISTENING):
    """The server's children that hold a socket in `state` on its port."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    sockets = {f"socket:[{r[9]}]" for r in rows if r[1].endswith(f":{server.port:04X}") and r[3] == state}
    holders = set()
    for pid in alive(server) - {server.pid}:
        with suppress(OSError):
            if any(os.readlink(link) in sockets for link in Path(f"/proc/{pid}/fd").iterdir()):
                holders.add(pid)
    return holders
