"""The rule that `tailrace dev` adds for the demo's channels."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from tailrace.local.folder import DevFolder, write_private
from tailrace.local.ports import address
from tailrace_shared.config import files
from tailrace_shared.model import text
from tailrace_shared.model.names import covers

DEMO_CHANNELS = "tailrace-demo:*"


def with_demo_rule(folder: DevFolder, config: Path, port: int) -> Path:
    """A copy of a valid rule file with the demo's rule first, unless it has its own for those channels.

    A copy, because the filter's port may change with each run, and the user's file is theirs.
    """
    tables = _lowered(tomllib.loads(text.decode(files.read_unwatched(config))))
    own = tables["channels"]
    patterns = [_lowered(rule)["match"] for rule in own]
    rule = {
        "match": DEMO_CHANNELS,
        "subscribe": "anyone",
        "publish": "token",
        "client_events": ["comment"],
        "authors_may": ["edit", "retract"],
        "presence": "count",
        "signals": ["typing"],
        "rate_limit": "20/1m",
        "filter_url": f"{address(port)}/filter",
    }
    # The demo's threads sleep if they would under the user's own rules.
    usual = next((_lowered(each) for each in own if covers(_lowered(each)["match"], DEMO_CHANNELS)), {})
    if "hibernate_after" in usual:
        rule["hibernate_after"] = usual["hibernate_after"]
    # The user's rules for some of the demo's channels stay above it, or they could never apply.
    at = max((n for n, pattern in enumerate(patterns, 1) if covers(DEMO_CHANNELS, pattern)), default=0)
    heading = "# Written by each `tailrace dev`: your rules, and the demo's. Edits here are lost.\n\n"
    path = folder.path / "with-demo.toml"
    rules = own if DEMO_CHANNELS in patterns else [*own[:at], rule, *own[at:]]
    write_private(path, heading + tomli_w.dumps(tables | {"channels": rules}))
    return path


def _lowered(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in table.items()}
