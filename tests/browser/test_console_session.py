"""Signing in to the console, its policy, and a writer or a Redis that is away."""

import re

import pytest
from playwright.async_api import Error, expect

from tests.support import API_KEY, EDGE_KEY
from tests.support.programs import redis_program
from tests.support.terminal import Dev

from .console_tabs import CONFIG, is_documented

pytestmark = [pytest.mark.anyio, pytest.mark.browser]


async def test_only_the_api_key_signs_in_and_nothing_remembers_it(console):
    page, key = console.page, console.page.get_by_label("API key")
    await console.go("bans")
    assert await key.input_value() == "" and API_KEY not in await page.content()
    await page.reload()
    await expect(key).to_be_focused()
    await expect(key).to_have_attribute("autocomplete", "current-password")
    for wrong, answer in (EDGE_KEY, "the edge key only"), ("\u043a\u043b\u044e\u0447", "not this writer"):
        await console.sign_in(wrong)
        await expect(page.get_by_role("alert")).to_contain_text(answer)
    await console.sign_in(f" {API_KEY} ")
    await expect(page.get_by_role("heading", name="Bans")).to_be_focused()
    async with page.expect_event("load"):
        await console.press("Sign out")
    await expect(key).to_be_visible()


async def test_the_policy_is_enforced_and_a_breach_would_fail_a_test(console):
    with pytest.raises(Error, match="TrustedHTML"):
        await console.page.evaluate("document.body.innerHTML = '<b>x</b>'")
    async with console.page.expect_event("pageerror", lambda error: "style-src" in error.message):
        await console.page.evaluate("document.body.setAttribute('style', 'color: red')")
    console.faults.clear()
    assert not is_documented("GET", "/v1/sse", {"channel": "a"})
    assert not is_documented("GET", "/v1/bans", {"secret": "1"})


async def test_typing_outlasts_a_writer_that_is_away_and_returns_with_another_key(
    build_stack, open_console, channel
):
    stack = build_stack(config=CONFIG, edges=0, writer_flags=["--console"])
    console = await open_console(stack.writer)
    page, banner = console.page, console.page.locator("#away")
    await stack.publish(channel, ["before"])
    await console.go("channels", name=channel)
    await console.shows("before")
    await console.press("Publish")
    await console.dialog.get_by_label("Message").fill('"typed"')
    stack.writer.kill()
    await expect(banner).to_contain_text("The writer is not answering")
    await console.shows("before")

    new_key = "another-key-after-a-rotation"
    console.proxy.target = stack.add_writer(env={"TAILRACE_API_KEY": new_key})
    await expect(page.get_by_text("no longer takes that key")).to_be_visible()
    await console.sign_in(new_key)
    await expect(banner).to_be_hidden()
    await console.confirm("Publish")
    await console.shows("typed", "before")

    stack.redis.kill()
    await expect(console.panel("Messages").get_by_role("alert")).to_contain_text("Redis")
    await expect(page.get_by_text("Live", exact=True)).to_be_hidden()
    await expect(banner).to_be_hidden()


async def test_the_link_of_dev_signs_in_and_leaves_the_address(tmp_path, open_console):
    redis_program()
    with Dev(tmp_path, "--no-demo", edges=1) as dev:
        link = re.search(r"console (\S+)", dev.log)[1]
        assert (tmp_path / ".tailrace/api-key").read_text().strip() not in dev.log
        console = await open_console(link=f"{link}0")
        await expect(console.page.get_by_role("alert")).to_contain_text("This link is out of date")
        assert "ticket" not in console.page.url
        await console.page.goto(link)  # only the fragment changes
        await expect(console.row(f":{dev.edge_ports[0]}")).to_be_visible()
        assert "ticket" not in console.page.url
        again = await open_console(link=link)
        await expect(again.page.get_by_role("heading", name="Overview")).to_be_visible()
        assert "ticket" not in again.page.url
