"""Starting and stopping the processes of one run, and how each kind of server is addressed."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from base64 import b64encode
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from loadtest.bench import usage
from loadtest.bench.rules import LOCATIONS, RULES

SERVERS = {"nchan": "Nchan", "fast": "Fast lane", "quart": "ASGI lane"}
SECRET = "bench-0123456789abcdef0123456789abcdef"
AUTHORIZATION = f"Bearer {SECRET}"
SECRETS = {
    "TAILRACE_API_KEY": SECRET,
    "TAILRACE_EDGE_KEY": f"edge-{SECRET}",
    "TAILRACE_TOKEN_SECRET": SECRET,
    "TAILRACE_HOOK_SECRET": f"whsec_{b64encode(SECRET.encode()).decode()}",
}
CORES = sorted(os.sched_getaffinity(0))
LOAD_CORE, SERVER_CORE = str(CORES[0]), str(CORES[-1])
ACCEPTS = {"sse": "text/event-stream", "stream": "multipart/mixed", "poll": "*/*"}
RECOMMENDED = ("--stream-node-max-bytes", 512)
WEBSOCKET = (
    "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Key: %s\r\nSec-WebSocket-Version: 13\r\n"
)
OFFER = "Sec-WebSocket-Extensions: permessage-deflate; client_max_window_bits\r\n"  # Chromium's


class RunError(Exception):
    """A run gave no figures that can be trusted."""


def program(name: str) -> str:
    found = shutil.which(name, path=f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin")
    if found is None:
        raise RunError(f"{name} is not installed")
    return found


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [
            held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


class Stack(ExitStack):
    """A fresh Redis and a fresh server. Leaving the block ends every process."""

    def __init__(self, server: str, folder: Path, profile: Path | None = None) -> None:
        super().__init__()
        self.server, self.folder, self.profile = server, folder, profile
        self.nchan = server == "nchan"
        self.redis_port, self.sub_port, self.pub_port, self.metrics_port = free_ports(4)
        if self.nchan:
            self.pub_port = self.sub_port
        self.speak("nchan" if self.nchan else "v1")
        self.rules = RULES
        self.launcher: str | None = None  # a script of this folder that stands in for `tailrace`
        self.flags: list[object] = []  # more, for the writer and the edge
        self.environment: dict[str, str] = {}
        self.edge_cores = SERVER_CORE
        self.pids: dict[str, list[int]] = {}
        self._priority: list[str] = []

    def speak(self, protocol: str, publishes: bool = True) -> None:
        """Choose the subscribers' protocol, and perhaps the publisher's, before `start`."""
        self.protocol = protocol
        self.publish_path = "/pub/" if protocol == "nchan" and publishes else "/v1/publish/"
        self.ready_text = "subscribed" if protocol == "v1" else "HTTP/1.1"

    def shield(self) -> bool:
        """Keep the machine's other tasks from interrupting the processes started from now on, if we may."""
        command = [program("chrt"), "--rr", "1"]
        if subprocess.run([*command, "true"], capture_output=True, check=False).returncode == 0:
            self._priority = command
        return bool(self._priority)

    def spawn(self, cores: str, *command: object, piped: bool = False) -> subprocess.Popen[str]:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("TAILRACE_")}
        process = subprocess.Popen(
            [*self._priority, "taskset", "-c", cores, *map(str, command)],
            cwd=self.folder,
            env=inherited | SECRETS | self.environment,
            stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
            stdout=subprocess.PIPE if piped else subprocess.DEVNULL,
            text=True,
            start_new_session=True,
        )
        self.enter_context(process)
        self.callback(_kill_group, process)
        return process

    def start(
        self, measured: str = "edge", workers: int = 1, heartbeat: float = 25, metrics: bool = False
    ) -> None:
        """The measured role has a core to itself, or `edge_cores`. With `metrics`, the edge serves them."""
        flags = ("--bind", "127.0.0.1", "--port", self.redis_port, "--save", "", *RECOMMENDED)
        roots = {"redis": self.spawn(LOAD_CORE, program("redis-server"), *flags).pid}
        self._wait_for(self.redis_port, None)
        if self.nchan:
            roots["server"] = self._start_nchan()
        else:
            roots |= self._start_tailrace(measured, workers, heartbeat, metrics)
        self.pids = {role: usage.family(pid) for role, pid in roots.items()}

    def restart(self, measured: str) -> None:
        """A new writer and edge on the same Redis, with the present `rules`, `flags` and `environment`."""
        for role in self.pids.keys() - {"redis"}:
            os.killpg(leader := self.pids.pop(role)[0], signal.SIGKILL)
            os.waitid(os.P_PID, leader, os.WEXITED | os.WNOWAIT)
        roots = self._start_tailrace(measured, 1, 25, False)
        self.pids |= {role: usage.family(pid) for role, pid in roots.items()}

    def _start_nchan(self) -> int:
        text = Path(__file__).with_name("nchan.conf").read_text()
        self.static = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.static.chmod(0o755)  # root's nginx serves as nobody
        config, text = self.folder / "nchan.conf", text.replace("@STATIC@", str(self.static))
        config.write_text(
            text.replace("@PORT@", str(self.sub_port)).replace("@REDIS_PORT@", str(self.redis_port))
        )
        pid = self.spawn(SERVER_CORE, program("nginx"), "-p", self.folder, "-c", config).pid
        self._wait_for(self.pub_port, "/pub/ready", b"{}")
        return pid

    def _start_tailrace(self, measured: str, workers: int, heartbeat: float, metrics: bool) -> dict[str, int]:
        (self.folder / "rules.toml").write_text(self.rules + LOCATIONS[self.protocol])
        flags = ["--redis", f"redis://127.0.0.1:{self.redis_port}", "--config", "rules.toml"]
        flags += ["--log-level", "warning", *(["--no-fast-lane"] if self.server == "quart" else [])]
        command = [program("tailrace")]
        if self.launcher:
            command = [sys.executable, "-P", str(Path(__file__).with_name(self.launcher))]
        scraped = ("--metrics-bind", f"127.0.0.1:{self.metrics_port}") if metrics else ()
        posts, roots = ("--writer", f"http://127.0.0.1:{self.pub_port}"), {}
        for role, port, extra in (
            ("writer", self.pub_port, ()),
            ("edge", self.sub_port, ("--workers", workers, "--heartbeat", heartbeat, *posts, *scraped)),
        ):
            cores, name = (self.edge_cores, "server") if role == measured else (LOAD_CORE, role)
            bind = ("--bind", f"127.0.0.1:{port}")
            roots[name] = self.spawn(cores, *command, role, *flags, *self.flags, *bind, *extra).pid
        for port in (self.pub_port, self.sub_port):
            self._wait_for(port, "/readyz")
        return roots

    def _wait_for(self, port: int, path: str | None, body: bytes | None = None) -> None:
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            with suppress(OSError):
                if path:
                    self.call(port, path, body, 1)  # Nchan may never answer while it connects to Redis
                else:
                    socket.create_connection(("127.0.0.1", port)).close()
                return
            time.sleep(0.02)
        raise RunError(f"nothing became ready on port {port}")

    def record_profile(self) -> None:
        """From now until the run ends, if a profile was asked for."""
        if self.profile and not self.nchan:
            flags = (
                "--format",
                "raw",
                "--rate",
                250,
                "--nonblocking",
                "--subprocesses",
                "--output",
                self.profile,
            )
            spy = self.spawn(LOAD_CORE, program("py-spy"), "record", *flags, "--pid", self.pids["server"][0])
            self.callback(spy.wait, 20)
            self.callback(spy.send_signal, signal.SIGINT)

    def call(
        self,
        port: int,
        path: str,
        body: bytes | None = None,
        timeout: float = 30,
        kind: str = "application/json",
    ) -> Any:
        headers = {"Authorization": AUTHORIZATION, "Accept": "text/json", "Content-Type": kind}
        request = Request(f"http://127.0.0.1:{port}{path}", body, headers)
        with build_opener(ProxyHandler({})).open(request, timeout=timeout) as response:
            text = response.read()
        return json.loads(text) if text.startswith(b"{") else None

    def resume_query(self, channel: str) -> str:
        """Publish a message, and give the query that subscribes after it."""
        reply = self.call(self.pub_port, self.publish_path + channel, b"{}")
        return f"?last_event_id={reply['last_message_id']}" if self.nchan else f"?after={reply['id']}"

    def request(self, channel: str, transport: str = "ws", query: str = "") -> str:
        ours = "sse" if transport == "stream" else transport
        path = {"v1": f"/v1/{ours}", "nchan": "/sub", "push": f"/{transport}"}[self.protocol]
        if self.protocol == "v1" and transport == "poll":
            query = "?timeout=300&after=0"  # it waits from the start, as the modules' polls do
        # A key each, as from real clients: the fast lane remembers repeated lines.
        key = b64encode(os.urandom(16)).decode()
        headers = WEBSOCKET % key if transport == "ws" else f"Accept: {ACCEPTS[transport]}\r\n"
        return f"GET {path}/{channel}{query} HTTP/1.1\r\nHost: 127.0.0.1:{self.sub_port}\r\n{headers}\r\n"

    def browser_request(self, channel: str, start: str = '"last":0') -> str:
        """As client.js subscribes: by a command, after offering compression. Nchan has only its URL."""
        if self.nchan:
            return self.request(channel)
        head = self.request("").replace("/v1/ws/", "/v1/ws").removesuffix("\r\n")
        return f'{head}{OFFER}\r\n\f{{"op":"subscribe","channel":"{channel}",{start},"ref":1}}'

    def cpu_us(self) -> dict[str, float]:
        return {role: usage.cpu_us(pids) for role, pids in self.pids.items()}

    def cpu_since(self, before: dict[str, float], count: float, unit: str) -> dict[str, float]:
        return {f"{role}_us_per_{unit}": (us - before[role]) / count for role, us in self.cpu_us().items()}

    def resident_kb(self) -> float:
        return usage.resident_kb(self.pids["server"])

    def redis_info(self, section: str) -> dict[str, str]:
        command = [program("redis-cli"), "-p", str(self.redis_port), "info", section]
        lines = subprocess.check_output(command, text=True).splitlines()
        return {name: value for name, _, value in (line.partition(":") for line in lines) if value}

    def redis_commands(self) -> int:
        """Commands so far, with those that scripts ran and without our own INFO."""
        counted = [line for name, line in self.redis_info("commandstats").items() if name != "cmdstat_info"]
        return sum(int(line.split("calls=")[1].split(",")[0]) for line in counted)


def _kill_group(process: subprocess.Popen[str]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
