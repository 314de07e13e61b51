"""A page with a native EventSource and no client of ours."""

import pytest

from tests.support import PATIENCE, Site, route

LISTEN = """url => {
  Object.assign(window, { seen: [], errors: 0, source: new EventSource(url) });
  source.onerror = () => errors++;
  source.onmessage = (event) => seen.push(JSON.parse(event.data).data);
  source.addEventListener("gap", () => seen.push("gap"));
}"""


@pytest.fixture
async def page(browser):
    with Site(lambda _: (200, b"<title>test</title>", {"Content-Type": "text/html"})) as site:
        async with await browser.new_context() as context:
            page = await context.new_page()
            page.set_default_timeout(PATIENCE * 1000)
            await page.goto(site.url)
            yield page


async def listen(page, edge, channel):
    await page.evaluate(LISTEN, edge.url + route("sse", channel, after="0"))


async def turned_away(page, times):
    await page.wait_for_function(f"errors >= {times} || source.readyState == EventSource.CLOSED")
    assert await page.evaluate("source.readyState != EventSource.CLOSED")


async def sees(page, data):
    await page.wait_for_function(f"seen.length >= {len(data)}")
    assert await page.evaluate("seen") == data
