"""Whether this host's kernel can hold so many connections. docs/run/operations.md gives the reasons."""

import math
import mmap
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tailrace.doctor.findings import Finding, in_bytes, judged
from tailrace_shared.http.serving.aio import Batcher

_LARGEST_BACKLOG = 65535  # what an edge asks for
_WIDE_PORT_RANGE = (10000, 65535)  # leaves alone the ports that Redis and Tailrace listen on by default
_BYTES_A_CONNECTION = 10 * 1024  # an allowance: the socket, one page in flight, and the edge's own share


@dataclass(frozen=True)
class Host:
    """`root` is the folder that holds `proc`."""

    root: Path
    connections: int
    workers: int

    def findings(self) -> Iterator[Finding]:
        each = math.ceil(self.connections / self.workers)
        files = each + min(1000, max(128, math.ceil(each / 9)))  # an edge reserves some files
        with_churn = self.connections + self.connections // 4  # closed connections linger
        burst = min(_LARGEST_BACKLOG, max(128, each // 10))
        checks: list[tuple[str, Callable[[str], Finding]]] = [
            ("file limit", partial(self._file_limit, files)),
            ("fs.nr_open", partial(self._at_least, files)),
            ("fs.file-max", partial(self._at_least, with_churn)),
            ("fs.epoll.max_user_watches", partial(self._at_least, with_churn)),
            ("net.core.somaxconn", partial(self._at_least, burst, advised=_LARGEST_BACKLOG)),
            ("net.ipv4.tcp_max_syn_backlog", partial(self._handshakes, burst)),
            ("net.ipv4.ip_local_port_range", self._ports),
            ("net.ipv4.tcp_mem", self._tcp_memory),
            ("net.netfilter.nf_conntrack_max", partial(self._conntrack, with_churn)),
            ("memory", self._memory),
        ]
        for check, examine in checks:
            try:
                yield examine(check)
            except (OSError, ValueError) as error:
                cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else error
                fix = "run this on the Linux host itself; a container does not see all of its settings"
                yield Finding(check, "warn", f"not checked ({cause})", fix)

    def _sysctl(self, name: str) -> list[int]:
        return [int(word) for word in (self.root / "proc/sys" / name.replace(".", "/")).read_bytes().split()]

    def _row(self, file: str, title: str) -> list[str]:
        for line in (self.root / "proc" / file).read_text().splitlines():
            if line.startswith(title):
                return line.removeprefix(title).split()
        raise ValueError(f"{file} has no {title!r}")

    def _at_least(self, needed: int, name: str, advised: int = 0) -> Finding:
        [value] = self._sysctl(name)
        fix = f"sysctl -w {name}={advised or _generous(needed)}"
        return judged(name, value >= needed, f"{value:,}; needs {needed:,}", fix)

    def _file_limit(self, needed: int, check: str) -> Finding:
        _, hard, *_ = self._row("self/limits", "Max open files")  # a server raises its soft limit to this
        limit, advised = math.inf if hard == "unlimited" else int(hard), _generous(needed)
        fix = (
            f"start edges with LimitNOFILE={advised} (systemd), --ulimit nofile={advised} (Docker) or "
            f"`ulimit -n {advised}` (a root shell), or run more --workers"
        )
        return judged(check, limit >= needed, f"{limit:,} a process; each worker needs {needed:,}", fix)

    def _handshakes(self, needed: int, name: str) -> Finding:
        """With SYN cookies on, as they are by default, the kernel bounds handshakes by `somaxconn` alone."""
        with suppress(FileNotFoundError):  # a kernel built without them
            if self._sysctl("net.ipv4.tcp_syncookies") != [0]:
                return Finding(name, "ok", "no limit, since SYN cookies are on")
        return self._at_least(needed, name, _LARGEST_BACKLOG)

    def _ports(self, name: str) -> Finding:
        """Only outgoing connections use these ports, so a narrow range is no more than a warning."""
        low, high = self._sysctl(name)
        ports, (wide_low, wide_high) = max(1, high - low + 1), _WIDE_PORT_RANGE
        found = f"{ports:,} ports"
        if (pairs := math.ceil(self.connections / ports)) > 1:
            found += f"; a proxy on this host needs {pairs} pairs of source and edge addresses"
        fix = f"sysctl -w {name}='{wide_low} {wide_high}'"
        return judged(name, ports >= min(self.connections, wide_high - wide_low + 1), found, fix, "warn")

    def _tcp_memory(self, name: str) -> Finding:
        _, pressure, _ = self._sysctl(name)
        pages = self.connections  # a message to everyone takes at least a page of each socket
        found = f"pressure starts at {pressure:,} pages ({in_bytes(pressure * mmap.PAGESIZE)})"
        fix = f"sysctl -w {name}='{pages} {pages * 3 // 2} {pages * 2}'"
        return judged(name, pressure >= pages, f"{found}; needs {pages:,}", fix)

    def _conntrack(self, needed: int, name: str) -> Finding:
        try:
            return self._at_least(needed, name)
        except FileNotFoundError:
            (self.root / "proc/sys/net").stat()  # raises where all network settings are hidden
            return Finding(name, "ok", "connections are not tracked")

    def _memory(self, check: str) -> Finding:
        kibibytes, *_ = self._row("meminfo", "MemTotal:")
        total, needed = int(kibibytes) * 1024, self.connections * _BYTES_A_CONNECTION
        found = f"{in_bytes(total)}; the connections need about {in_bytes(needed)}"
        return judged(check, total >= needed, found, "add memory, or spread the connections over more hosts")


def sending() -> Finding:
    """How an edge that ran in this process's place would write to a large audience."""
    try:
        Batcher()
    except OSError as error:
        return Finding("sending", "ok", f"plain send, which is slower for large audiences ({error.strerror})")
    return Finding("sending", "ok", "batched, with io_submit")


def _generous(needed: int) -> int:
    """The next power of two."""
    return 1 << (needed - 1).bit_length()
