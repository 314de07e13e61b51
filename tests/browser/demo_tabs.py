"""Tabs on the demo, as `tailrace dev` serves it: on another origin than its two edges."""

import uuid
from contextlib import AsyncExitStack

import pytest
from playwright.async_api import expect

from tailrace import Client, Draft
from tailrace.local.ports import answers_ready
from tests.support import PATIENCE, wait_until
from tests.support.programs import redis_program
from tests.support.terminal import Dev

expect.set_options(timeout=PATIENCE * 1000)


class Tab:
    def __init__(self, page):
        self.page = page
        self.faults = []
        self.unsent = page.locator("#outbox > li")
        page.on("pageerror", self._fault)
        page.on("dialog", self._fault)

    def _fault(self, fault):
        self.faults.append(fault)

    async def is_(self, state):
        await expect(self.page.locator("#state")).to_have_text(state)

    async def post(self, text):
        await self.page.get_by_label("Your comment", exact=True).fill(text)
        await self.page.get_by_role("button", name="Post").click()

    async def flip(self, name):
        switch = self.page.get_by_role("switch", name=name)
        before = await switch.get_attribute("aria-checked")
        await switch.click()
        await expect(switch).not_to_have_attribute("aria-checked", before)

    def comment(self, text):
        return self.page.locator("#comments > li").filter(has=self.page.get_by_text(text, exact=True))

    async def delete(self, text):
        await self.comment(text).get_by_text("Delete…").click()
        await self.page.get_by_role("button", name="Delete this comment").click()

    async def edit(self, text, new):
        await self.comment(text).get_by_role("button", name="Edit").click()
        await self.page.get_by_label("Edit your comment").fill(new)
        await self.page.get_by_role("button", name="Save").click()

    async def ban(self, text, reason, remove=False):
        await self.comment(text).get_by_text("Ban…").click()
        await self.comment(text).get_by_label("Reason").fill(reason)
        await self.comment(text).get_by_label("Also delete").set_checked(remove)
        await self.page.get_by_role("button", name="Ban this author").click()

    async def shows(self, texts):
        """Exactly these comments, given oldest first. The page hides no repeat, so one would fail this."""
        await expect(self.page.locator("#comments .text")).to_have_text(texts[::-1])


class Thread:
    """A thread of its own, its backend, and tabs on it that are each another guest."""

    def __init__(self, dev, backend, browser, cleanup):
        self.name = uuid.uuid4().hex
        self.channel = f"tailrace-demo:{self.name}"
        self.url = f"http://127.0.0.1:{dev.demo_port}/?thread={self.name}"
        self.backend, self.tabs = backend, []
        self._browser, self._cleanup = browser, cleanup

    async def blank_tab(self, **options):
        context = await self._cleanup.enter_async_context(await self._browser.new_context(**options))
        self.tabs.append(Tab(await context.new_page()))
        return self.tabs[-1]

    async def open(self, transport="auto", edge=0, tab=None):
        tab = tab or await self.blank_tab()
        await tab.page.goto(f"{self.url}&transport={transport}&edge={edge}", wait_until="commit")
        await tab.is_("Live")
        return tab

    def publish(self, *texts):
        return self.backend.publish_batch(Draft(self.channel, {"text": text}) for text in texts)

    def stored(self):
        return [message.data["text"] for message in self.backend.iter_history(self.channel)]


@pytest.fixture(scope="module")
def dev(request, tmp_path_factory):
    """A test may give its own rule file, as an indirect parameter."""
    redis_program()
    folder, rules = tmp_path_factory.mktemp("demo"), getattr(request, "param", "")
    (folder / "rules.toml").write_text(rules)
    with Dev(folder, *(["--config", "rules.toml"] if rules else [])) as dev:
        yield dev


@pytest.fixture
async def thread(dev, browser):
    wait_until(lambda: all(map(answers_ready, dev.edge_ports)), "a killed edge to be back")
    key = (dev.log_path.parent / ".tailrace/api-key").read_text().strip()
    with Client(writer=f"http://127.0.0.1:{dev.writer_port}", api_key=key) as backend:
        async with AsyncExitStack() as cleanup:
            thread = Thread(dev, backend, browser, cleanup)
            yield thread
    assert [fault for tab in thread.tabs for fault in tab.faults] == []
    assert "Traceback" not in dev.log
