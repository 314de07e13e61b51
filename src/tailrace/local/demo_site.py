"""What `tailrace dev` adds for the demo: a rule in front of the user's own, and the site's process."""

import sys
import tomllib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w

from tailrace.local.folder import HOST, DevFolder, address, write_private
from tailrace.local.ports import accepts
from tailrace.local.supervisor import Service
from tailrace_shared.model import text
from tailrace_shared.model.names import covers

DEMO_CHANNELS = "tailrace-demo:*"


def demo_service(port: int, environment: Mapping[str, str]) -> Service:
    command = [sys.executable, "-P", "-m", "hypercorn", "tailrace.demo.site:create_app()"]
    command += ["--bind", f"{HOST}:{port}", "--workers", "0", "--log-level", "warning"]
    return Service(f"The demo on port {port}", command, environment, partial(accepts, port))


def with_demo_rule(folder: DevFolder, config: Path, port: int) -> Path:
    """A copy of a valid rule file with the demo's rule first, unless it has its own for those channels.

    A copy, because the filter's port may change with each run, and the user's file is theirs.
    """
    tables = _lowered(tomllib.loads(text.decode(config.read_bytes())))
    if any(_lowered(rule)["match"] == DEMO_CHANNELS for rule in tables["channels"]):
        return config
    rule = {
        "match": DEMO_CHANNELS,
        "subscribe": "anyone",
        "publish": "token",
        "client_events": ["comment"],
        "rate_limit": "20/1m",
        "filter_url": f"{address(port)}/filter",
    }
    # A rule for some of the demo's channels could never apply below the demo's own.
    own = tables["channels"]
    at = max(
        (n for n, each in enumerate(own, 1) if covers(DEMO_CHANNELS, _lowered(each)["match"])), default=0
    )
    heading = "# Written by each `tailrace dev`: your rules, and the demo's. Edits here are lost.\n\n"
    path = folder.path / "with-demo.toml"
    write_private(path, heading + tomli_w.dumps(tables | {"channels": [*own[:at], rule, *own[at:]]}))
    return path


def _lowered(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in table.items()}
