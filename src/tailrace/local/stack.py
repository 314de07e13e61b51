"""What `tailrace dev` runs: each process's command and environment, in the order that they start."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tailrace.local.demo_site import demo_service, with_demo_rule
from tailrace.local.folder import (
    API_KEY,
    EDGE_KEY,
    HOOK_SECRET,
    HOST,
    TOKEN_SECRET,
    DevFolder,
    RunningStack,
    address,
)
from tailrace.local.ports import answers_ready, claim
from tailrace.local.redis_server import find_redis, redis_service
from tailrace.local.supervisor import Service
from tailrace_shared.config.secrets import secrets

_SECRETS = (API_KEY, EDGE_KEY, TOKEN_SECRET, HOOK_SECRET)
_REDIS_PASSWORD = "TAILRACE_REDIS_PASSWORD"
# Any page is served. Those on this machine may send credentials too, as htmx does; a file's origin is null.
_ORIGINS = ["*", "null"] + [
    f"{scheme}://{host}{port}"
    for scheme in ("http", "https")
    for host in ("localhost", "*.localhost", "127.0.0.1", "[::1]", "0.0.0.0", "[::]")
    for port in ("", ":*")
]


@dataclass(frozen=True)
class Plan:
    stages: list[list[Service]]
    """Each stage starts when the one before is ready, and stops before it."""
    stack: RunningStack
    redis: str
    """Which Redis, in words fit to print."""
    demo: str | None


def plan_stack(
    folder: DevFolder,
    *,
    config: Path,
    redis: str | None,
    redis_port: int,
    demo_port: int | None,
    writer_port: int,
    edge_ports: Sequence[int],
    log_level: str,
    report: Callable[[str], None],
) -> Plan:
    wanted = [("--redis-port", redis_port), ("--demo-port", demo_port or 0), ("--writer-port", writer_port)]
    redis_port, site_port, writer_port, *edges = claim(
        wanted + [("--edge-port", port) for port in edge_ports]
    )
    if demo_port is not None:
        config = with_demo_rule(folder, config, site_port)
    stack = RunningStack(writer_port, edges, key_in_folder=not secrets(API_KEY))

    # Three servers cannot share one metrics port.
    environment = _without(dict(os.environ), "TAILRACE_METRICS_BIND")
    for variable in _SECRETS:
        if not secrets(variable):
            environment = _without(environment, variable) | {variable: folder.secret(variable)}

    stages = []
    which_redis = "the one given with --redis"  # its URL may hold a password
    if redis is None:
        password = folder.secret(_REDIS_PASSWORD)
        stages.append([redis_service(find_redis(report), folder, redis_port, password)])
        environment = _without(environment, _REDIS_PASSWORD, "TAILRACE_REDIS_CA")
        environment[_REDIS_PASSWORD] = password
        redis = which_redis = f"redis://{HOST}:{redis_port}"
    environment["TAILRACE_BLOBS"] = environment.get("TAILRACE_BLOBS") or str(folder.path.absolute() / "blobs")
    environment["TAILRACE_REDIS"] = redis  # not a flag, which any user could read in `ps`

    def server(role: str, port: int, environment: dict[str, str], *flags: str) -> Service:
        # -P keeps the user's own modules, in the current folder, from standing in for ours.
        command = [sys.executable, "-P", "-m", "tailrace", role, "--config", str(config.absolute())]
        command += ["--bind", f"{HOST}:{port}", "--log-level", log_level, *flags]
        ready = partial(answers_ready, port)
        return Service(f"The {role} on port {port}", command, environment, ready, if_slow="Is Redis there?")

    edge_flags = ["--writer", stack.writer, "--drain", "0"]
    stages.append([server("writer", writer_port, environment)])
    for_edges = _without(environment, API_KEY, HOOK_SECRET)
    for_edges["TAILRACE_ALLOW_ORIGIN"] = environment.get("TAILRACE_ALLOW_ORIGIN") or ",".join(_ORIGINS)
    stages.append([server("edge", port, for_edges, *edge_flags) for port in edges])
    if demo_port is None:
        return Plan(stages, stack, which_redis, None)

    for_demo = _without(environment, *_SECRETS, _REDIS_PASSWORD, "TAILRACE_REDIS")
    for variable in API_KEY, TOKEN_SECRET, HOOK_SECRET:
        for_demo[variable] = given[0].decode() if (given := secrets(variable)) else folder.secret(variable)
    for_demo |= {"TAILRACE_WRITER": stack.writer, "TAILRACE_EDGES": ",".join(stack.edges)}
    stages[-1].append(demo_service(site_port, for_demo))
    return Plan(stages, stack, which_redis, address(site_port))


def _without(environment: dict[str, str], *variables: str) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name.removesuffix("_FILE") not in variables}
