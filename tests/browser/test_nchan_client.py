"""Nchan's own client, as npm has it, on a page of another origin. A proxy stands in for the site's nginx."""

import asyncio
import subprocess
import time

import httpx
import pytest

from tests.support import PATIENCE, Site, eventually, require
from tests.support.differential import Nginx, installed_module, migrated
from tests.support.proxy import Proxy

pytestmark = [pytest.mark.anyio, pytest.mark.browser]

CONF = r"""
server {
    listen 127.0.0.1:@PORT@;
    nchan_channel_id_split_delimiter ",";
    location ~ ^/pub/few/(.+)$ { nchan_publisher; nchan_channel_id few_$1; nchan_message_buffer_length 2; }
    location ~ ^/pub/(.+)$ { nchan_publisher; nchan_channel_id $1; nchan_message_buffer_length 5000; }
    location ~ ^/sub/(.+)$ { nchan_subscriber; nchan_channel_id $1; }
    location ~ ^/parts/(.+)$ { nchan_subscriber; nchan_channel_id $1; nchan_longpoll_multipart_response on; }
}
"""
LISTEN = """([url, subscriber, reconnect]) => {
  const client = new NchanSubscriber(url, { subscriber, reconnect, reconnectTimeout: 100 });
  const state = ((window.states ??= {})[url] = { seen: [], breaks: 0 });
  // The client's own multipart parser leaves a CR on each part.
  client.on("message", (message) => state.seen.push(url.includes("/parts/") ? message.trimEnd() : message));
  for (const name of ["error", "disconnect"]) client.on(name, () => state.breaks++);
  client.start();
}"""


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    folder = tmp_path_factory.mktemp("npm")
    flags = ["--no-package-lock", "--no-audit", "--no-fund", "--prefer-offline", "--ignore-scripts"]
    subprocess.run([require("npm"), "install", "--prefix", folder, *flags, "nchan@1"], check=True)
    return (folder / "node_modules/nchan/NchanSubscriber.js").read_bytes()


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    # With no bursts kept, a gap comes as soon as the buffer is passed.
    return migrated(tmp_path_factory.mktemp("migrate"), CONF).replace(
        "[limits]", "[limits]\nburst_seconds = 0"
    )


@pytest.fixture
def stack(watch, shared_stack, config):
    return watch(shared_stack(config=config))


@pytest.fixture
def front(stack):
    with Proxy(stack.edge) as proxy:
        yield proxy


@pytest.fixture
def channel(channel):
    return channel.partition(":")[2]


@pytest.fixture
async def page(browser, script):
    def answer(call):
        if call.path == "/nchan.js":
            return 200, script, {"Content-Type": "text/javascript"}
        return 200, b'<!doctype html><script src="nchan.js"></script>', {"Content-Type": "text/html"}

    errors = []
    with Site(answer) as site:
        async with await browser.new_context() as context:
            page = await context.new_page()
            page.set_default_timeout(PATIENCE * 1000)
            page.on("pageerror", errors.append)
            await page.goto(site.url)
            yield page
    assert errors == []


@pytest.fixture(params=["websocket", "eventsource", "longpoll"])
def listen(request, page):
    async def listen(url, reconnect=None):
        options = [url, request.param, *filter(None, [reconnect])]
        await page.evaluate(LISTEN, options)
        return Listener(page, url)

    return listen


class Listener:
    def __init__(self, page, url):
        self.page, self.url = page, url

    async def through(self, last):
        """All that the page has been given, once it has `last`."""
        await self.page.wait_for_function(
            "([url, last]) => states[url].seen.includes(last)", arg=[self.url, last]
        )
        return await self.page.evaluate("url => states[url].seen", self.url)

    async def broken(self):
        await self.page.wait_for_function("url => states[url].breaks", arg=self.url)


async def publish(server, channel, *messages):
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=PATIENCE) as client:
        for message in messages:
            (await client.post(f"{server.url}/pub/{channel}", content=message)).raise_for_status()


async def test_nothing_is_lost_or_repeated_when_an_edge_dies(build_stack, config, listen):
    stack, sent = build_stack(config=config, edges=2), {"a": [], "b": []}

    async def keep_publishing(name):
        while not done.is_set():
            sent[name].append(f"{name}{len(sent[name])}")
            await publish(stack.writer, name, sent[name][-1])
            await asyncio.sleep(0.01)
        sent[name].append(f"{name} ends")
        await publish(stack.writer, name, sent[name][-1])

    with Proxy(stack.edge) as front:
        one, *several = [await listen(front.url + path) for path in ("/sub/a", "/sub/a,b", "/parts/b,a")]
        done = asyncio.Event()
        async with asyncio.TaskGroup() as publishers:
            for name in sent:
                publishers.create_task(keep_publishing(name))
            for listener in one, *several:
                await listener.through("a10")
            stack.edge.kill()
            missed = len(sent["a"]) + 10
            await eventually(lambda: len(sent["a"]) > missed, "messages that no edge delivers")
            front.target = stack.edges[1]
            for listener in one, *several:
                await listener.broken()
                await listener.through(f"a{missed + 10}")
            done.set()
        assert await one.through("a ends") == sent["a"]
        for listener in several:
            await listener.through("a ends")
            seen = await listener.through("b ends")
            assert sorted(seen, key=lambda message: message[0]) == sent["a"] + sent["b"]


async def test_an_open_page_carries_on_from_where_nchan_left_it(stack, front, listen, channel, tmp_path):
    await publish(stack.writer, channel, "from an earlier second")
    second = int(time.time())
    with Nginx(tmp_path, CONF, installed_module("ngx_nchan_module")) as nchan:
        front.target = nchan
        await eventually(lambda: int(time.time()) > second, "the next second")
        await publish(nchan, channel, "1", "2")
        listeners = [await listen(f"{front.url}/sub/{channel}{more}") for more in ("", ",quiet")]
        for listener in listeners:
            await listener.through("2")
        await publish(stack.writer, channel, "3", "4")
        front.target = stack.edge
    for listener in listeners:
        await listener.through("4")
    await publish(stack.writer, channel, "5")
    for listener in listeners:
        assert await listener.through("5") == list("12345")


async def test_a_reloaded_page_resumes_from_its_storage(stack, front, page, listen, channel):
    url = f"{front.url}/sub/{channel}"
    await publish(stack.writer, channel, "1", "2")
    await (await listen(url, "session")).through("2")
    await page.reload()
    await publish(stack.writer, channel, "3", "4")
    assert await (await listen(url, "session")).through("4") == ["3", "4"]


async def test_a_gap_is_no_message_to_the_page(stack, front, listen, channel):
    listener = await listen(f"{front.url}/sub/few_{channel}")
    await publish(stack.writer, f"few/{channel}", "1")
    await listener.through("1")
    with front.refusing():
        await publish(stack.writer, f"few/{channel}", *"23456")
    assert await listener.through("6") == ["1", "5", "6"]


async def test_a_page_comes_back_after_its_channel_is_deleted(stack, front, listen, channel):
    listener = await listen(f"{front.url}/sub/{channel}")
    await publish(stack.writer, channel, "1")
    await listener.through("1")
    assert (await stack.writer.request("DELETE", f"/pub/{channel}")).status_code == 200
    await publish(stack.writer, channel, "2")
    assert await listener.through("2") == ["1", "2"]
