"""One stack with all telemetry on: a writer, and an edge on each lane."""

import pytest

from tests.support import RULES, Stack, free_port
from tests.support.receivers import HOOK_ENV, webhook
from tests.support.scraping import metered

from .collector import Collector

EDGE_FLAGS = ["--heartbeat", 1]  # which is also how soon an edge sees who is behind


@pytest.fixture(scope="package")
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture(scope="package")
def observed_stack(tmp_path_factory, collector):
    env = collector.env | HOOK_ENV
    idle_webhook = webhook("site", f"http://127.0.0.1:{free_port()}", "thread:unused")
    options = {"env": env, "flags": ["--log-level", "debug"], "config": RULES + idle_webhook}
    with Stack(tmp_path_factory.mktemp("stack"), edges=0, writers=0, **options) as stack:
        servers = [
            metered(stack.add_writer, wait=False),
            metered(stack.add_edge, *EDGE_FLAGS, wait=False),
            metered(stack.add_edge, *EDGE_FLAGS, "--no-fast-lane", wait=False),
        ]
        for server in servers:
            server.wait_ready()
        yield stack


@pytest.fixture
def stack(watch, observed_stack):
    return watch(observed_stack)


@pytest.fixture
def edge(stack, lane):
    return stack.edges[lane == "quart"]
