"""How much memory a server has used. Start it with `fresh=True`: a fork shares pages with its parent."""

import re
from pathlib import Path

MB = 1_000_000
BOUND = 200 * MB  # a process at rest has about 70


def peak(server):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]) * 1024
