"""One stack on each lane with the locations of `locations.toml`, and the application that they call."""

import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support import RULES, Site

_LOCATIONS = Path(__file__).with_name("locations.toml").read_text()


@pytest.fixture(scope="session")
def application():
    """It judges a request by its X-Verdict header, and lets in one that has none."""
    over = threading.Event()

    def answer(call):
        match call.headers.get("x-verdict", "") if urlsplit(call.path).path.startswith("/auth") else "":
            case "refuse":
                return 401, b"log in", {"Content-Type": "text/plain", "WWW-Authenticate": "Basic"}
            case "hang up":
                return None, b""
            case "hang":
                over.wait()
            case "ramble":
                return 200, bytes(100_000)
        return 200, b""

    with Site(answer) as site:
        yield site
        over.set()


@pytest.fixture(scope="session")
def config(application):
    return RULES + _LOCATIONS.replace("APPLICATION", application.url)


@pytest.fixture
def stack(watch, shared_stack, lane, config):
    return watch(shared_stack(lane=lane, edges=2, config=config))
