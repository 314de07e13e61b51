"""Behind a real nginx that has been told nothing about streams."""

import asyncio
import copy

import pytest

from tests.support import Iframe, Process, Sse, WebSocket, free_port, problem, require, route

pytestmark = pytest.mark.anyio

READ_TIMEOUT = 3  # in place of nginx's 60 seconds, with the heartbeat shortened to match
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    proxy_cache_path cache keys_zone=all:1m;
    proxy_read_timeout {read_timeout}s;
    server {{
        listen 127.0.0.1:{port};
        location / {{ proxy_pass {edge}; }}
        location /v1/ws {{
            proxy_pass {edge};
            proxy_http_version 1.1;
            proxy_set_header Upgrade $http_upgrade;
            proxy_set_header Connection upgrade;
        }}
        location /v1/poll {{
            proxy_pass {edge};
            proxy_cache all;
            proxy_cache_valid any 1h;
            add_header X-Cache $upstream_cache_status always;
        }}
    }}
}}
"""


@pytest.fixture
def stack(watch, shared_stack, lane):
    return watch(shared_stack(lane=lane, edge_flags=("--heartbeat", 0.2)))


@pytest.fixture
def proxied(stack, tmp_path):
    """The edge, as its clients see it through nginx."""
    port, config = free_port(), tmp_path / "nginx.conf"
    config.write_text(CONFIG.format(port=port, edge=stack.edge.url, read_timeout=READ_TIMEOUT))
    command = [require("nginx"), "-p", tmp_path, "-c", config, "-e", "stderr"]
    with Process(command, port=port, log_path=tmp_path / "nginx.log"):
        edge = copy.copy(stack.edge)
        edge.url, edge.ws_url = f"http://127.0.0.1:{port}", f"ws://127.0.0.1:{port}"
        yield edge


async def test_streams_are_not_buffered_and_outlast_the_read_timeout(stack, proxied):
    async def check(transport, channel):
        async with transport.subscribe(channel) as events:
            await stack.publish(channel, ["at once"])
            # A buffer would take minutes to fill with pings.
            assert await events.data(1) == ["at once"]
            for _ in range(int(1.5 * READ_TIMEOUT / 0.2)):
                assert await events.receive() == {"type": "ping"}
            await stack.publish(channel, ["still open"])
            assert await events.data(1) == ["still open"]

    await asyncio.gather(*(check(kind(proxied), f"open:{kind.name}") for kind in (Sse, Iframe, WebSocket)))


async def test_a_caching_proxy_keeps_no_answer_to_a_poll(stack, proxied, channel):
    async def poll(name):
        response = await proxied.request("GET", route("poll", name, after="0", timeout=0))
        assert response.headers["x-cache"] == "MISS"
        return response

    for count in range(3):
        assert [event["data"] for event in (await poll(channel)).json()["events"]] == list(range(count))
        assert problem(await poll("private:x")) == (401, "unauthorized")
        await stack.publish(channel, [count])
