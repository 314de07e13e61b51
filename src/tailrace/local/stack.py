"""What `tailrace dev` runs: each process's command and environment, in the order that they start."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tailrace.local.demo_rule import with_demo_rule
from tailrace.local.folder import API_KEY, EDGE_KEY, HOOK_SECRET, TOKEN_SECRET, DevFolder, RunningStack
from tailrace.local.ports import HOST, accepts, address, answers_ready, claim
from tailrace.local.redis_server import REDIS_PASSWORD, find_redis, redis_service
from tailrace.local.supervisor import Service
from tailrace.local.ticket import issue_ticket
from tailrace_shared.config.secrets import secrets

# -P keeps the user's own modules, in the current folder, from shadowing ours.
_PYTHON = [sys.executable, "-P", "-m"]
_SECRETS = (API_KEY, EDGE_KEY, TOKEN_SECRET, HOOK_SECRET)
# Any origin is served. Local ones may also send credentials, as htmx does; "null" is a page from a file.
_ORIGINS = ["*", "null"] + [
    f"{scheme}://{host}{port}"
    for scheme in ("http", "https")
    for host in ("localhost", "*.localhost", "127.0.0.1", "[::1]", "0.0.0.0", "[::]")
    for port in ("", ":*")
]


@dataclass(frozen=True)
class DevOptions:
    """The flags of `tailrace dev`. A port of 0 is any free port."""

    redis: str | None
    no_demo: bool
    demo_port: int
    edge_ports: Sequence[int]
    writer_port: int
    redis_port: int
    log_level: str


@dataclass(frozen=True)
class Plan:
    stages: list[list[Service]]
    stack: RunningStack
    redis: str  # which Redis, in words fit to print
    demo: str | None
    console: str  # a link that signs in
    copy_rules: Callable[[], object] | None = None  # if the servers load a copy of the user's file


def plan_stack(folder: DevFolder, config: Path, options: DevOptions, report: Callable[[str], None]) -> Plan:
    redis_port, demo_port, writer_port, *edge_ports = claim(
        [
            ("--redis-port", options.redis_port),
            ("--demo-port", 0 if options.no_demo else options.demo_port),
            ("--writer-port", options.writer_port),
            *(("--edge-port", port) for port in options.edge_ports),
        ]
    )
    copy_rules = partial(with_demo_rule, folder, config, demo_port)
    if not options.no_demo:
        config = copy_rules()
    stack = RunningStack(writer_port, edge_ports, key_in_folder=not secrets(API_KEY))

    # Three servers cannot share one metrics port.
    environment = _without(dict(os.environ), "TAILRACE_METRICS_BIND")
    for variable in _SECRETS:
        if not secrets(variable):
            environment = _without(environment, variable) | {variable: folder.secret(variable)}

    stages = []
    redis, which_redis = options.redis, "the one given with --redis"  # its URL may hold a password
    if redis is None:
        password = folder.secret(REDIS_PASSWORD)
        stages.append([redis_service(find_redis(report), folder, redis_port, password)])
        environment = _without(environment, REDIS_PASSWORD, "TAILRACE_REDIS_CA")
        environment[REDIS_PASSWORD] = password
        redis = which_redis = f"redis://{HOST}:{redis_port}"
    environment["TAILRACE_BLOBS"] = environment.get("TAILRACE_BLOBS") or str(folder.path.absolute() / "blobs")
    environment["TAILRACE_REDIS"] = redis  # not a flag, which any user could read in `ps`

    def server(role: str, port: int, environment: dict[str, str], *flags: str) -> Service:
        command = [*_PYTHON, "tailrace", role, "--config", str(config.absolute())]
        command += ["--bind", f"{HOST}:{port}", "--log-level", options.log_level, *flags]
        ready = partial(answers_ready, port)
        return Service(
            f"The {role} on port {port}", command, environment, ready, if_slow="Is Redis there?", reloads=True
        )

    edge_flags = ["--writer", stack.writer, "--drain", "0"]
    ticket, for_writer = issue_ticket(environment)
    console = f"{stack.writer}/console#ticket={ticket}"
    stages.append([server("writer", writer_port, for_writer, "--console")])
    for_edges = _without(environment, API_KEY, HOOK_SECRET)
    for_edges["TAILRACE_ALLOW_ORIGIN"] = environment.get("TAILRACE_ALLOW_ORIGIN") or ",".join(_ORIGINS)
    stages.append([server("edge", port, for_edges, *edge_flags) for port in edge_ports])
    if options.no_demo:
        return Plan(stages, stack, which_redis, None, console)

    for_demo = _without(environment, *_SECRETS, REDIS_PASSWORD, "TAILRACE_REDIS")
    for variable in API_KEY, TOKEN_SECRET, HOOK_SECRET:
        for_demo[variable] = given[0].decode() if (given := secrets(variable)) else folder.secret(variable)
    for_demo |= {"TAILRACE_WRITER": stack.writer, "TAILRACE_EDGES": ",".join(stack.edges)}
    site = [*_PYTHON, "hypercorn", "tailrace.demo.site:create_app()", "--bind", f"{HOST}:{demo_port}"]
    site += ["--workers", "0", "--log-level", "warning"]
    stages[-1].append(Service(f"The demo on port {demo_port}", site, for_demo, partial(accepts, demo_port)))
    return Plan(stages, stack, which_redis, address(demo_port), console, copy_rules)


def _without(environment: dict[str, str], *variables: str) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name.removesuffix("_FILE") not in variables}
