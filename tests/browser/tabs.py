"""Pages that run the browser client, on an origin that is neither the edge's nor a secure one."""

import re
import subprocess
from importlib.resources import files

import pytest

from tailrace_edge.browser.bundle import bundle
from tests.support import CHECKOUT, PATIENCE, Site, require
from tests.support.programs import unavailable
from tests.support.proxies import canned
from tests.support.proxy import HangUp, Proxy
from tests.system.upgrade.release import COMMIT

SOURCE = files("tailrace_edge") / "browser"

on_each_transport = pytest.mark.parametrize("kind", ["ws", "sse", "poll", "iframe"])
on_both_ways_to_post = pytest.mark.parametrize("kind", ["ws", "sse"])

PAGE = b"""<!doctype html><title>Test</title><body><script type="module">
import { Tailrace } from "/client.js";
Object.assign(window, { Tailrace, seen: {}, states: [], subscriptions: {} });
window.describe = (e) => ({ code: e.code, detail: e.detail, status: e.status, retryAfter: e.retryAfter });
window.start = (options) => {
  window.client = new Tailrace({ token: window.signToken, ...options });
  client.onState((status) => states.push(status));
};
window.follow = (channel, options) => {
  const note = (event) => seen[channel].push(event);
  seen[channel] = [];
  subscriptions[channel] = client.subscribe(channel, {
    onMessage: note, onGap: note, onEdited: note, onRetracted: note, onDeleted: note,
    onError: (error) => note({ type: "error", ...describe(error) }),
    ...options,
  });
};
window.post = (...what) => client.publish(...what).catch(describe);
window.call = (method, ...what) => client[method](...what).catch(describe);
window.outcome = (...what) => client.publish(...what).then(() => "stored", (e) => [e.code, e.mayBeStored]);
</script>"""


def released_client():
    """The source of the last release's client.js."""
    path = f"{COMMIT}:edge/tailrace_edge/browser/client.js"
    release = subprocess.run([require("git"), "-C", CHECKOUT, "show", path], capture_output=True, text=True)
    if release.returncode:
        unavailable(f"needs a git clone with the history back to {COMMIT[:7]}: {release.stderr}")
    return release.stdout


class Network(Proxy):
    """The proxy to an edge, misbehaving on the routes named in its sets, such as "ws" or "publish"."""

    def __init__(self, edge):
        self.blocked = set()  # answered 502
        self.buffered = set()  # the edge's answer never arrives
        self.routes = []  # of every request so far
        self.targets = []  # the same, in full
        self.lose = None  # an answer that matches is lost, once, with its connection
        self.blocked_after_loss = set()
        super().__init__(edge)

    def on_request(self, connection, data):
        if line := re.match(rb"(?:GET|POST|PUT|DELETE|OPTIONS) (/v1/(\w+)\S*)", data):
            connection.route = line[2].decode()
            blocked = connection.route in self.blocked  # before a test sees the request, and unblocks
            self.targets.append(line[1].decode())
            self.routes.append(connection.route)
            if blocked:
                connection.answer(canned(502, b""))
        return data

    def on_reply(self, connection, data):
        if self.lose and re.search(self.lose, data):
            self.blocked |= self.blocked_after_loss
            self.lose = None
            raise HangUp
        return b"" if getattr(connection, "route", None) in self.buffered else data


class Tab:
    def __init__(self, page):
        self.page = page
        self.uncaught = []
        page.on("pageerror", lambda error: self.uncaught.append(error.message))
        self.run = page.evaluate

    async def until(self, expression, argument=None):
        await self.page.wait_for_function(expression, arg=argument, polling=20, timeout=PATIENCE * 1000)

    async def follow(self, *channels, **options):
        await self.run(
            "([all, options]) => all.forEach((each) => follow(each, options))", [channels, options]
        )

    async def events(self, channel, count):
        """All of the channel's events, once there are at least `count`."""
        await self.until("([channel, count]) => seen[channel].length >= count", [channel, count])
        return await self.run("(channel) => seen[channel]", channel)

    async def data(self, channel, count):
        return [event.get("data", event) for event in await self.events(channel, count)]

    async def post(self, channel, data, **options):
        return await self.run("(what) => post(...what)", [channel, data, options])

    async def call(self, method, *arguments):
        """What one of the client's methods resolves with, or its error."""
        return await self.run("(what) => call(...what)", [method, *arguments])

    async def reaches(self, state="connected", **fields):
        wanted = {"state": state, **fields}
        await self.until("(all) => Object.entries(all).every(([k, v]) => states.at(-1)[k] === v)", wanted)

    async def transports_tried(self):
        return {status["transport"] for status in await self.run("states")} - {None}


@pytest.fixture(scope="module")
def site():
    """Serves the page, the client as an edge serves it, and under /source/ its modules as npm ships them."""
    scripts = {f"/source/{file.relative_to(SOURCE)}": file.read_bytes() for file in SOURCE.rglob("*.js")}
    scripts["/client.js"] = bundle()

    def answer(call):
        if call.path in scripts:
            return 200, scripts[call.path], {"Content-Type": "text/javascript"}
        return 200, PAGE, {"Content-Type": "text/html"}

    with Site(answer) as site:
        yield site.url.replace("127.0.0.1", "site.test")


@pytest.fixture
def network(stack):
    with Network(stack.edge) as network:
        yield network


@pytest.fixture
async def open_tab(browser, site, stack):
    """Opens a page with a client. `sign` is its token callback. An uncaught exception fails the test."""
    tabs = []
    async with await browser.new_context() as context:

        async def open_tab(kind=None, *, sign=None, **options):
            tabs.append(tab := Tab(await context.new_page()))
            if sign:
                await tab.page.expose_function("signToken", sign)
            await tab.page.goto(site)
            transports = {"transports": [kind]} if kind else {}
            await tab.run("(options) => start(options)", {"url": stack.edge.url, **transports, **options})
            return tab

        yield open_tab
    assert [message for tab in tabs for message in tab.uncaught] == []
