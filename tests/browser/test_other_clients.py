"""Other people's clients, as npm has them, on a page of another origin than the edge's."""

import subprocess

import pytest

from tailrace.local.ports import address
from tests.support import PATIENCE, Site, eventually, require, route
from tests.support.programs import redis_program
from tests.support.terminal import Dev, Terminal

pytestmark = [pytest.mark.anyio, pytest.mark.browser]

SCRIPTS = {
    "event-source-polyfill@1": "event-source-polyfill/src/eventsource.js",
    "htmx.org@2": "htmx.org/dist/htmx.js",
    "htmx-ext-sse@2": "htmx-ext-sse/sse.js",
    "htmx-ext-ws@2": "htmx-ext-ws/ws.js",
}
LISTEN = """url => {
  Object.assign(window, { seen: [], source: new EventSourcePolyfill(url) });
  source.onmessage = (event) => seen.push(JSON.parse(event.data).data);
}"""


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """The packages' scripts, as the top of a page."""
    folder = tmp_path_factory.mktemp("npm")
    flags = ["--no-package-lock", "--no-audit", "--no-fund", "--prefer-offline", "--ignore-scripts"]
    subprocess.run([require("npm"), "install", "--prefix", folder, *flags, *SCRIPTS], check=True)
    texts = [(folder / "node_modules" / path).read_text() for path in SCRIPTS.values()]
    (folder / "all.js").write_text(";\n".join(texts))
    return folder / "all.js"


@pytest.fixture
async def page(browser):
    async with await browser.new_context() as context:
        page = await context.new_page()
        page.set_default_timeout(PATIENCE * 1000)
        yield page


@pytest.fixture
def site(scripts):
    """Serves its `body` with the scripts."""

    def answer(call):
        if call.path == "/all.js":
            return 200, scripts.read_bytes(), {"Content-Type": "text/javascript; charset=utf-8"}
        return 200, document(site.body).encode(), {"Content-Type": "text/html"}

    with Site(answer) as site:
        site.body = ""
        yield site


def document(body):
    return f'<!doctype html><meta charset="utf-8"><script src="all.js"></script><body>{body}'


def htmx_sse(edge_url, channel):
    url = edge_url + route("sse", channel, format="raw", last=1)
    return f'<div hx-ext="sse" sse-connect="{url}" sse-swap="message"></div>'


async def test_the_polyfill_gets_what_was_published_while_it_was_away(build_stack, lane, page, site, channel):
    stack = build_stack(lane=lane)
    await page.goto(site.url)
    await stack.publish(channel, [1])
    await page.evaluate(LISTEN, stack.edge.url + route("sse", channel, last=1))
    await page.wait_for_function("seen.length")
    stack.edge.kill()
    await stack.publish(channel, [2, 3])
    stack.edge.start()
    await page.wait_for_function("seen.includes(3)")
    await stack.publish(channel, [4])
    await page.wait_for_function("seen.includes(4)")
    assert await page.evaluate("seen") == [1, 2, 3, 4]


async def test_htmx_reads_events_from_an_edge_that_lists_its_origin(build_stack, lane, page, site, channel):
    stack = build_stack(lane=lane, edge_flags=["--allow-origin", site.url])
    site.body = htmx_sse(stack.edge.url, channel)
    await page.goto(site.url)
    await stack.post(channel, content="<h1>News</h1>")
    assert await page.inner_text("h1") == "News"


async def test_htmx_reads_events_from_the_dev_stack_on_any_local_page(tmp_path, page, site, scripts):
    redis_program()
    with Dev(tmp_path) as dev:
        Terminal(tmp_path).run("publish", "news", "<h1>News</h1>")
        site.body = htmx_sse(address(dev.edge_ports[0]), "news")
        (file := scripts.with_name("page.html")).write_text(document(site.body))
        for url in site.url, site.url.replace("127.0.0.1", "localhost"), file.as_uri():
            await page.goto(url)
            assert await page.inner_text("h1") == "News", url


async def test_htmx_swaps_in_a_websockets_messages_and_nothing_else(stack, page, site, channel):
    channel += "<p id=news>forged</p>"
    url = stack.edge.ws_url + route("ws", channel, format="raw")
    site.body = f'<div hx-ext="ws" ws-connect="{url}"><p id="news">none</p></div>'
    await page.add_init_script("heard = 0; addEventListener('htmx:wsAfterMessage', () => heard++)")
    await page.goto(site.url)
    await eventually(lambda: page.evaluate("heard"), "`subscribed`")
    assert await page.inner_text("body") == "none"
    await stack.post(channel, content='<h1 id="news">News</h1>')
    assert await page.inner_text("h1") == "News"


async def test_a_browser_accepts_our_subprotocol(stack, page, site, channel):
    await page.goto(site.url)
    opened = """url => new Promise((resolve) => {
      const socket = new WebSocket(url, "tailrace");
      socket.onopen = socket.onclose = () => resolve(socket.protocol);
    })"""
    assert await page.evaluate(opened, stack.edge.ws_url + route("ws", channel)) == "tailrace"
