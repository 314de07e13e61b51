"""The console's senders, bans, overview, webhooks and hidden messages."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.support import WebSocket, bearer, eventually, token, unique
from tests.support.receivers import HOOK_ENV, Receiver, webhook

from .console_tabs import CONFIG, MARKUP

pytestmark = [pytest.mark.anyio, pytest.mark.browser]


async def test_a_sender_is_banned_revoked_and_let_back(console, console_stack):
    stack, page, sender, private = console_stack, console.page, unique("u"), unique("private")

    async def stored_ban():
        return (await stack.writer.request("GET", "/v1/bans", params={"sender": sender})).json()

    credential = token(sub=sender, subscribe=[private], publish=["*"])
    async with WebSocket(stack.edge).subscribe(private, token=credential) as events:
        await page.get_by_role("link", name="Senders").click()
        await page.get_by_role("link", name=sender).click()
        await expect(console.panel("Connections").get_by_role("link")).to_have_text(private)
        await console.press("Ban")
        await console.dialog.get_by_label("For").select_option("7 days")
        await console.confirm("Ban")
        posted = await stack.edge.request("POST", "/v1/publish/open:1", json=1, headers=bearer(credential))
        assert posted.json()["code"] == "banned"

        await console.press("Change the ban")
        await console.dialog.get_by_label("Reason").fill(MARKUP)
        await console.confirm("Ban")
        ban = await stored_ban()
        assert ban["reason"] == MARKUP and round((ban["until"] - ban["since"]) / 86_400_000) == 7

        await console.press("Revoke tokens")
        await expect(console.dialog).to_contain_text(f"Every token that {sender}")
        await console.confirm("Revoke")
        assert (await events.next())["code"] == "token_revoked"

    await page.get_by_role("link", name="Bans").click()
    await expect(console.row(sender)).to_contain_text(MARKUP)
    await console.fits_a_phone()
    await console.press("Lift", console.row(sender))
    await console.confirm("Lift the ban")
    await expect(page.get_by_text("Nobody is banned")).to_be_visible()
    assert (await stored_ban())["code"] == "not_found"


async def test_remove_all_keeps_to_its_sender_and_channels(console, console_stack, channel):
    stack, sender, elsewhere = console_stack, unique("u"), unique("private")
    posts = [(channel, sender, 1), (channel, "u4", 2), (elsewhere, sender, 3), (channel, sender, 4)]
    for where, who, data in posts:
        await stack.post(where, params={"sender": who}, json=data)
    await console.go("senders", name=sender)
    await console.page.get_by_label("In channels").fill("open:*")
    await console.press("Find")
    await console.shows("4", "1")
    await console.press("Retract", console.messages.first)
    await console.confirm("Retract")
    await console.shows("1")
    await console.press("Remove all")
    await expect(console.dialog).to_contain_text(f"{sender} in channels that match open:*, from any time")
    announced = console.page.get_by_text("Retracted 1 message.").wait_for()  # it is only shown for a while
    await asyncio.gather(announced, console.confirm("Remove all"))
    assert (await stack.stored(channel), await stack.stored(elsewhere)) == ([2], [3])


async def test_the_overview_plots_real_traffic(console, console_stack, channel):
    page = console.page
    await expect(console.row(f":{console_stack.edge.port}")).to_contain_text("Edge")
    await expect(console.panel("Redis")).to_contain_text(re.compile(r"\d MiB"))
    async with WebSocket(console_stack.edge).subscribe(channel) as events:

        async def plotted():
            await console_stack.publish(channel, [1])
            await events.next()
            names = "\n".join(await page.locator(".legend").all_inner_texts())
            return re.search(r"Open 1\s+Delivered [\d.]*[1-9].*Median \d", names, re.DOTALL)

        await eventually(plotted, "a delivery rate and a latency")
    lines = page.get_by_role("img", name="Messages a second: Delivered").locator("[class^=series]")
    assert len(set(await lines.evaluate_all("all => all.map(e => getComputedStyle(e).strokeDasharray)"))) == 2
    await console.fits_a_phone()


async def test_rates_and_percentiles_allow_for_restarts(console):
    def edge(id, at, deliveries, counts):
        latency = {"bounds": [0.01, 0.1], "counts": counts}
        about = {"id": id, "at": at, "workers": 1, "connections": 3, "latency": latency}
        return about | {"counters": {"deliveries": deliveries}}

    before = [edge("a", 0, 100, [100, 0, 0]), edge("b", 0, 50, [0, 50, 0]), edge("gone", 0, 900, [9, 9, 9])]
    now = [edge("a", 2000, 180, [180, 0, 0]), edge("b", 4000, 70, [0, 70, 0]), edge("new", 9, 7, [0, 0, 7])]
    answers = [{"edges": edges, "writers": [], "redis": [{"used_bytes": 5}]} for edges in (before, now)]
    script = "async ([url, answers]) => (await import(url)).figures(...answers)"
    figures = await console.page.evaluate(script, [f"{console.root}/console/rates.js", answers])
    assert (figures["deliveries"], figures["connections"]) == (45, 9)
    assert (figures["median"], figures["slowest"]) == pytest.approx((0.00625, 0.0955))


async def test_a_failing_webhook_and_a_shortened_rule(build_stack, open_console, channel):
    with Receiver() as receiver:
        receiver.reply = (500, b"")
        config = CONFIG + webhook("site", receiver.url, "open:*")
        stack = build_stack(config=config, edges=0, writer_flags=["--console"], env=HOOK_ENV)
        await stack.publish(unique("private"), range(10))
        stack.writer.terminate()
        stack.config_path.write_text(config.replace('"private:*"', '"private:*"\nkeep_messages = 3'))
        stack.writer.launch().wait_ready()
        await stack.publish(channel, ["poison"])
        console = await open_console(stack.writer)
        await expect(console.page.get_by_text("No edge answers")).to_be_visible()

        await console.go("hidden")
        await expect(console.row("private:*").get_by_role("cell").nth(1)).to_have_text("7")
        await console.go("webhooks")
        await expect(console.row("site")).to_contain_text(re.compile("Failing.*status 500"))
        await console.fits_a_phone()
        await console.press("Skip request")
        await expect(console.dialog).to_contain_text("will never be delivered")
        await console.confirm("Skip request")
        receiver.reply = (204, b"")
        await stack.publish(channel, ["next"])
        await receiver.hears("next")
        await expect(console.row("site")).to_contain_text("Up to date")
        await console.press("Resend all")
        await console.confirm("Resend all")
        await receiver.hears("poison")
