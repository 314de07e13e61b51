"""A channel's name reaches the server unchanged through a proxy that tidies addresses."""

import json

import httpx
import pytest

from tailrace.local.programs import ProgramMissing, fetch_program
from tests.support import API_KEY, Process, free_port, wait_until
from tests.support.programs import unavailable
from tests.support.terminal import Terminal

pytestmark = pytest.mark.slow

ROUTES = """
[http.routers.edge]
rule = "PathPrefix(`/v1/sse`)"
service = "edge"
[http.routers.writer]
rule = "PathPrefix(`/`)"
service = "writer"
[[http.services.edge.loadBalancer.servers]]
url = "{edge}"
[[http.services.writer.loadBalancer.servers]]
url = "{writer}"
"""
SUFFIXES = ["//b", ";b", "/../b/./c/", "%2F+ é&x=#?"]


@pytest.fixture
def traefik(stack, tmp_path):
    try:
        program = fetch_program("traefik", "traefik")
    except ProgramMissing as missing:
        unavailable(str(missing))
    port, routes = free_port(), tmp_path / "routes.toml"
    routes.write_text(ROUTES.format(edge=stack.edge.url, writer=stack.writer.url))
    flags = [f"--entrypoints.web.address=127.0.0.1:{port}", f"--providers.file.filename={routes}"]
    flags += ["--global.checknewversion=false", "--global.sendanonymoususage=false"]
    url = f"http://127.0.0.1:{port}"
    with Process([program, *flags], port=port, log_path=tmp_path / "traefik.log"):
        wait_until(lambda: httpx.get(f"{url}/readyz", trust_env=False).is_success, "Traefik's routes")
        yield url


def test_the_client_keeps_names_through_traefik(connect, traefik, channel):
    client, names = connect(edge=traefik, writer=traefik, api_key=API_KEY), [channel + s for s in SUFFIXES]
    with client.subscribe(*names) as events:
        assert {next(events).channel for _ in names} == set(names)
        for name in names:
            assert client.publish(name, name).channel == next(events).channel == name
            assert [message.data for message in client.history(name).messages] == [name]
            assert client.channel_info(name).messages == 1


def test_the_command_line_keeps_names_through_traefik(traefik, tmp_path, channel):
    terminal, name = Terminal(tmp_path, {"TAILRACE_API_KEY": API_KEY}), channel + "".join(SUFFIXES)
    for words in (
        ["publish", name, "text", "--writer", traefik],
        ["history", name, "--writer", traefik],
        ["tail", name, "--last", 1, "--count", 1, "--edge", traefik],
    ):
        assert {json.loads(line)["channel"] for line in terminal.run(*words).splitlines()} == {name}
