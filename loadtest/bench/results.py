"""The file of results: the latest rounds of each work on each server."""

import platform
import statistics
import subprocess
from importlib.metadata import version
from pathlib import Path

import msgspec

from loadtest.bench import usage
from loadtest.bench.meter import Figures
from loadtest.bench.servers import CORES, RunError, program

ROLES = ("server", "writer", "edge", "redis")  # the measured one is the server


class Series(msgspec.Struct):
    machine: str
    scale: float
    rounds: list[Figures] = []
    failures: list[str] = []
    run: str = ""  # the same for all that one command measured

    def median(self, figure: str) -> float | None:
        """A figure such as `all_us_per_delivery` is each round's sum over its processes."""
        names = [figure.replace("all", role, 1) for role in ROLES] if figure.startswith("all_") else [figure]
        found = ([figures[name] for name in names if name in figures] for figures in self.rounds)
        values = [sum(parts) for parts in found if parts]
        return statistics.median(values) if values else None


Results = dict[str, dict[str, Series]]  # by work, then by server


def load(file: Path) -> Results:
    return msgspec.json.decode(file.read_bytes(), type=Results) if file.exists() else {}


def save(file: Path, results: Results) -> None:
    draft = file.with_suffix(".draft")
    draft.write_bytes(msgspec.json.format(msgspec.json.encode(results), indent=1) + b"\n")
    draft.replace(file)


def _says(name: str, *arguments: str) -> str:
    try:
        done = subprocess.run([program(name), *arguments], capture_output=True, text=True, check=True)
    except (RunError, subprocess.CalledProcessError):
        return "unknown"
    return (done.stdout or done.stderr).strip()


def describe_machine() -> str:
    memory = int(usage.field("/proc/meminfo", "MemTotal").split()[0]) / 2**20
    processor = usage.field("/proc/cpuinfo", "model name") or platform.machine()
    return (
        f"{processor}, {len(CORES)} cores, {memory:.0f} GB; "
        f"Linux {platform.release().split('-')[0]}, Python {platform.python_version()}, "
        f"Tailrace {version('tailrace')}, uvloop {version('uvloop')}, "
        f"Redis {_says('redis-server', '--version').partition('v=')[2].partition(' ')[0]}, "
        f"nginx {_says('nginx', '-v').rpartition('/')[2]}, "
        f"Nchan {_says('dpkg-query', '-Wf', '${source:Upstream-Version}', 'libnginx-mod-nchan')}"
    )
