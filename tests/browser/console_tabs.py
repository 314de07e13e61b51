"""Tabs on the console, behind a proxy's path prefix. Whatever a test does in one is checked when it ends."""

import re
from contextlib import AsyncExitStack
from functools import cache
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
import yaml
from playwright.async_api import expect

from tests.support import API_KEY, CHECKOUT, PATIENCE
from tests.support.proxies import canned
from tests.support.proxy import HangUp, Proxy

expect.set_options(timeout=PATIENCE * 1000)

PREFIX = "/ops/realtime"
CONFIG = """
[defaults]
rate_limit = "7/1m"

[[channels]]
match = "score:*"
mode = "latest"

[[channels]]
match = "open:*"
subscribe = "anyone"
publish = "token"
presence = "members"
firehose = true

[[channels]]
match = "private:*"
"""
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
_REQUEST_LINE = re.compile(rb"(GET|POST|PUT|DELETE) /")
_REPORT_VIOLATIONS = "addEventListener('securitypolicyviolation', (e) => reportError(e.violatedDirective))"


class PrefixProxy(Proxy):
    """Serves the writer under PREFIX only. While `lose` is set, the answers to that method never arrive."""

    lose = None

    def on_request(self, connection, data):
        if line := _REQUEST_LINE.match(data):
            connection.method = line[1].decode()
            if not data.startswith(line[1] + f" {PREFIX}/".encode()):
                connection.answer(canned(404))
            return data.replace(PREFIX.encode(), b"", 1)
        return data

    def on_reply(self, connection, data):
        if getattr(connection, "method", "") == self.lose:
            raise HangUp
        return data


@cache
def _spec():
    return yaml.load((CHECKOUT / "docs/openapi.yaml").read_text(), yaml.CSafeLoader)


def is_documented(method, path, query):
    """Whether openapi.yaml has this route of a writer, with these parameters."""
    shared = _spec()["components"]["parameters"]
    for template, item in _spec()["paths"].items():
        operation = item.get(method.lower())
        if not operation or operation["tags"] == ["edge"]:
            continue
        parameters = [*item.get("parameters", ()), *operation.get("parameters", ())]
        names = {(shared[p["$ref"].split("/")[-1]] if "$ref" in p else p)["name"] for p in parameters}
        stem, _, name = template.removesuffix("}").partition("/{")
        fits = path == stem if not name or name in query else path.startswith(f"{stem}/")
        if fits and query.keys() <= names:
            return True
    return False


class Console:
    def __init__(self, page, root):
        self.page, self.root = page, root
        self.faults, self.requests, self.addresses = [], [], []
        self.dialog = page.get_by_role("dialog")
        self.messages = page.locator("li.message")
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("request", lambda request: self.requests.append(request))
        page.on("framenavigated", lambda frame: self.addresses.append(frame.url))

    async def sign_in(self, key=API_KEY):
        await self.page.get_by_label("API key").fill(key)
        await self.page.keyboard.press("Enter")

    async def go(self, screen, **query):
        """Show a screen, as a link to it would."""
        old = await self.page.locator("#screen h1").element_handle()
        await self.page.evaluate("hash => { location.hash = hash }", f"#/{screen}?{urlencode(query)}")
        await old.wait_for_element_state("hidden")

    def panel(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def row(self, text):
        return self.page.get_by_role("row").filter(has_text=text)

    async def press(self, name, within=None):
        await (within or self.page).get_by_role("button", name=name, exact=True).click()

    async def confirm(self, verb):
        await self.press(verb, self.dialog)
        await expect(self.page.locator("dialog")).to_have_count(0)

    async def shows(self, *bodies):
        """Exactly these messages, newest first."""
        await expect(self.messages.locator("pre")).to_have_text(list(bodies))

    async def fits_a_phone(self):
        await self.page.set_viewport_size({"width": 360, "height": 740})
        assert await self.page.evaluate("document.documentElement.scrollWidth") <= 360

    def calls(self, method, route):
        return [r for r in self.requests if r.method == method and f"/v1/{route}?" in f"{r.url}?"]

    async def check(self):
        assert self.faults == []
        assert await self.page.locator("#screen img, #screen b:not(.plot b)").count() == 0
        kept = await self.page.evaluate(
            "localStorage.length + sessionStorage.length + document.cookie.length"
        )
        assert not kept and await self.page.evaluate("indexedDB.databases()") == []
        assert not any(API_KEY in url for url in [*self.addresses, *(each.url for each in self.requests)])
        for request in self.requests:
            assert request.url.startswith(f"{self.root}/")
            url = urlsplit(request.url.removeprefix(self.root))
            if request.resource_type == "fetch":
                query = dict(parse_qsl(url.query, keep_blank_values=True))
                assert is_documented(request.method, url.path, query), (request.method, request.url)
            else:
                assert url.path.startswith("/console")


@pytest.fixture
async def open_console(browser):
    """Opens a writer's console and signs in. Given a `link`, it only opens that, with no proxy."""
    tabs = []
    async with AsyncExitStack() as cleanup:

        async def open_(writer=None, *, link=None):
            proxy = writer and cleanup.enter_context(PrefixProxy(writer))
            context = await cleanup.enter_async_context(await browser.new_context())
            context.set_default_timeout(PATIENCE * 1000)
            await context.add_init_script(_REPORT_VIOLATIONS)
            root = link.partition("/console")[0] if link else proxy.url + PREFIX
            tabs.append(tab := Console(await context.new_page(), root))
            tab.proxy = proxy
            await tab.page.goto(link or f"{root}/console/")
            if not link:
                await tab.sign_in()
                await expect(tab.page.get_by_role("heading", name="Overview")).to_be_focused()
            return tab

        yield open_
        for tab in tabs:
            await tab.check()


@pytest.fixture
def console_stack(watch, shared_stack):
    return watch(shared_stack(config=CONFIG, writer_flags=("--console",)))


@pytest.fixture
async def console(console_stack, open_console):
    return await open_console(console_stack.writer)
