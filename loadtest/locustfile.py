"""Load a Tailrace cluster and check what arrives. docs/run/load-testing.md is the manual."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))  # so that it runs from any folder

from locust import events

from loadtest.swarm import conductor, settings
from loadtest.swarm.users import PageLoad, PollReader, Poster, SseReader, WebSocketReader

__all__ = ["PageLoad", "PollReader", "Poster", "SseReader", "WebSocketReader"]

events.init_command_line_parser.add_listener(settings.add_options)  # type: ignore[no-untyped-call]
events.init.add_listener(conductor.install)  # type: ignore[no-untyped-call]
