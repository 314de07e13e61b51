"""docs/start/guide.md, followed step by step as it is printed but for its ports."""

import re
import sys
from contextlib import AsyncExitStack

import httpx
import pytest
from playwright.async_api import expect

from tests.support import CHECKOUT, PATIENCE, Process, Site, clean_environment, free_port, wait_until
from tests.support.programs import redis_program
from tests.support.terminal import Dev, Terminal

pytestmark = [pytest.mark.anyio, pytest.mark.browser]
expect.set_options(timeout=PATIENCE * 1000)

GUIDE = CHECKOUT / "docs/start/guide.md"


def blocks(heading, language):
    [section] = [each for each in GUIDE.read_text("utf-8").split("\n## ") if each.startswith(heading)]
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", section, re.S | re.M))


class Reader:
    """Someone who follows the guide in `folder`."""

    def __init__(self, folder, dev, context, cleanup):
        self.folder, self.dev, self.context, self._cleanup = folder, dev, context, cleanup
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/"

    def type_in(self, step):
        (self.folder / "templates").mkdir(exist_ok=True)
        for name, language in ("templates/thread.html", "html"), ("app.py", "python"):
            if code := blocks(step, language):
                with (self.folder / name).open("a", encoding="utf-8") as file:
                    file.write(code.replace("8080", str(self.dev.edge_ports[0])))

    def publish(self, text):
        Terminal(self.folder).run("publish", "comments:hello", f'{{"text": "{text}"}}')

    def start_site(self):
        words = blocks("1.", "sh").splitlines()[-1].split()
        run = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', self.folder, sys.executable, "-m", *words]
        options = {"port": self.port, "log_path": self.folder / "log", "env": clean_environment()}
        self._cleanup.enter_context(Process([*run, "--port", self.port], **options))

    def has_route(self, path):
        try:
            return httpx.post(self.url + path, trust_env=False).status_code != 404
        except httpx.TransportError:
            return False


@pytest.fixture
async def reader(request, browser, tmp_path):
    redis_program()
    (tmp_path / "rules.toml").write_text(blocks("Before real", "toml"))
    async with AsyncExitStack() as cleanup:
        dev = cleanup.enter_context(Dev(tmp_path, *request.param))
        yield Reader(tmp_path, dev, await cleanup.enter_async_context(await browser.new_context()), cleanup)


async def log_in_and_post(page, name, text):
    await page.get_by_label("Your name").fill(name)
    await page.locator("#log-in output").evaluate("(output) => output.value = ''")
    await page.get_by_role("button", name="Log in").click()
    await expect(page.locator("#log-in output")).to_have_text("Logged in")
    await page.get_by_label("Your comment").fill(text)
    await page.get_by_role("button", name="Post").click()
    await expect(page.locator("li").last).to_contain_text(text)


@pytest.mark.parametrize(
    "reader", [(), ("--config", "rules.toml")], ids=["default rules", "the guide's rule"], indirect=True
)
async def test_each_step_works_in_its_turn(reader):
    reader.type_in("1.")
    reader.publish("First!")
    reader.start_site()
    page, other = await reader.context.new_page(), await reader.context.new_page()
    await page.goto(reader.url)
    await expect(page.locator("li")).to_have_text(["Anonymous: First!"])

    reader.type_in("2.")
    await page.reload()
    reader.publish("Live")
    await expect(page.locator("li")).to_have_text(["Anonymous: First!", "Anonymous: Live"])

    reader.type_in("3.")
    wait_until(lambda: reader.has_route("token"), "the site to restart")
    await other.goto(reader.url)
    await log_in_and_post(other, "Ann", "<b>Hi</b>")
    await log_in_and_post(other, "Bob", "Hello")
    expected = ["Anonymous: First!", "Anonymous: Live", "Ann: <b>Hi</b>", "Bob: Hello"]
    await expect(page.locator("li")).to_have_text(expected)
    await page.reload()
    await expect(page.locator("li")).to_have_text(expected)

    history = f"http://127.0.0.1:{reader.dev.edge_ports[0]}/v1/history/comments:hello?limit=2"
    senders = {message["sender"] for message in httpx.get(history, trust_env=False).json()["messages"]}
    assert len(senders) == 2 and all(re.fullmatch("[0-9a-f]{32}", sender) for sender in senders)

    first = await page.locator("li").first.get_attribute("id")
    Terminal(reader.folder).run("edit", "comments:hello", first, '{"text": "<i>Second</i>"}')
    await expect(page.locator("li")).to_have_text(["Anonymous: <i>Second</i>", *expected[1:]])


@pytest.mark.parametrize("reader", [()], ids=["default rules"], indirect=True)
async def test_a_cached_page_from_another_log_fetches_history_once(reader):
    reader.type_in("1.")
    reader.type_in("2.")
    reader.publish("Kept")
    reader.start_site()
    html = httpx.get(reader.url, trust_env=False).text.replace("Kept", "Flushed")
    cached, count = re.subn(r'follow\("[^"]+"\)', 'follow("1700000000000-7")', html)
    assert count == 1
    page, requests = await reader.context.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    with Site(lambda _: (200, cached.encode(), {"Content-Type": "text/html"})) as cache:
        await page.goto(cache.url)
        await expect(page.locator("li")).to_have_text(["Anonymous: Kept"])
        reader.publish("Live")
        await expect(page.locator("li")).to_have_text(["Anonymous: Kept", "Anonymous: Live"])
    assert (requests.count(f"{cache.url}/"), sum("/v1/history" in url for url in requests)) == (1, 1)
