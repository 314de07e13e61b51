"""The console's channels: finding, reading, publishing, editing and removing."""

import json

import pytest
from playwright.async_api import expect

from tests.support import WebSocket, eventually, token, unique

from .console_tabs import MARKUP

pytestmark = [pytest.mark.anyio, pytest.mark.browser]

TEXT = {"Content-Type": "text/plain"}


async def raw_history(stack, channel):
    return (await stack.writer.request("GET", "/v1/history", params={"channel": channel})).text


async def test_a_search_pages_through_channels_and_back_returns_to_it(console, console_stack, channel):
    items = [{"channel": f"{channel}:{number}", "data": number} for number in range(130)]
    await console_stack.writer.request("POST", "/v1/publish", json=items)
    page, rows = console.page, console.page.locator("tbody tr")
    await page.get_by_role("link", name="Channels").click()
    await page.get_by_role("searchbox").fill(channel.removeprefix("open:"))
    await page.keyboard.press("Enter")
    await console.press("Find more")
    await expect(rows).to_have_count(130)
    await page.get_by_role("searchbox").fill(f"{channel}:12*")
    await page.keyboard.press("Enter")
    await expect(rows).to_have_count(11)
    await page.get_by_role("link", name=f"{channel}:129").click()
    await console.shows("129")
    await page.go_back()
    await expect(rows).to_have_count(11)
    await page.get_by_role("searchbox").fill("unruled")
    await console.press("Search")
    await expect(page.get_by_text("No channel matches")).to_be_visible()
    await console.press("Open")
    await expect(console.panel("Rule")).to_contain_text("No rule matches")
    await expect(console.panel("Messages")).to_contain_text("No such channel")


async def test_the_tail_shows_others_changes_and_keeps_the_focus(console, console_stack, channel):
    stack = console_stack
    first, second = await stack.publish(channel, ["one", "two"])
    await console.go("channels", name=channel)
    await (focused := console.messages.filter(has_text="one").get_by_role("button", name="Edit")).focus()
    await stack.publish(channel, ["three"])
    await stack.edit(channel, second, "deux")
    await console.shows("three", "deux", "one")
    await expect(focused).to_be_focused()
    await console.page.wait_for_event("response", lambda response: response.status == 304)

    await console.press("Pause")
    await stack.retract(channel, first)
    await expect(console.panel("State")).to_contain_text("Messages2")
    await console.shows("three", "deux", "one")
    await console.press("Resume")
    await console.shows("three", "deux")


async def test_older_pages_and_one_message(console, console_stack, channel):
    await console_stack.publish(channel, range(52))
    await console.go("channels", name=channel)
    await console.page.get_by_role("link", name="Older messages").click()
    await console.shows("1", "0")
    await console.messages.first.locator("time").click()
    await console.shows("1")
    await console.page.get_by_role("link", name="Newest messages").click()
    await expect(console.messages).to_have_count(50)


async def test_the_keyboard_reaches_lock_and_ban_before_the_messages(console, console_stack, channel):
    await console_stack.publish(channel, range(3))
    await console.go("channels", name=channel)
    await console.shows("2", "1", "0")
    await expect(lock := console.page.get_by_role("button", name="Lock")).to_be_visible()
    await console.page.get_by_role("button", name="Publish").press("Tab")
    await expect(lock).to_be_focused()
    await console.go("senders", name=unique("u"))
    await expect(ban := console.page.get_by_role("button", name="Ban", exact=True)).to_be_visible()
    await console.page.keyboard.press("Tab")
    await expect(ban).to_be_focused()


async def test_escaped_letters_are_shown_and_edited_as_letters(console, console_stack, channel):
    value = {"t": "Zoë 你好 😀 \\u00e9 \u202e"}
    shown = r'"t": "Zoë 你好 😀 \\u00e9 \u202e"'
    await console_stack.post(channel, content=json.dumps(value), headers={"Content-Type": "application/json"})
    member = token(sub="u17", info="Zoë", subscribe=["*"])
    async with WebSocket(console_stack.edge).subscribe(channel, token=member):
        await console.go("channels", name=channel)
        await expect(console.panel("Present").get_by_role("listitem")).to_have_text('u17"Zoë"')
    await console.shows(f"{{{shown}}}")
    await console.press("Edit")
    await expect(console.dialog.get_by_label("Message")).to_have_value(f"{{\n  {shown}\n}}")
    await console.confirm("Save")
    assert await console_stack.stored(channel) == [value]


async def test_the_rule_is_explained_and_members_are_listed(console, console_stack, channel):
    async with WebSocket(console_stack.edge).subscribe(
        channel, token=token(sub="u17", info=MARKUP, subscribe=["*"])
    ):
        await console.go("channels", name=channel)
        await expect(console.panel("Present").get_by_role("listitem")).to_have_text(f'u17"{MARKUP}"')
    rule = console.panel("Rule")
    await expect(rule).to_contain_text("rule 2, open:*")
    await expect(rule).to_contain_text("From [defaults]rate_limit7/1m")
    await rule.get_by_text("Rules that do not match (1)").click()
    await expect(rule.get_by_text("score:*")).to_be_visible()
    await console.go("channels", name=unique("score"))
    await console.press("Publish")
    await expect(console.dialog).to_contain_text("It replaces the channel")


async def test_a_publish_survives_mistakes_closing_and_a_lost_answer(console, console_stack, channel):
    page, body = console.page, console.dialog.get_by_label("Message")
    await console.go("channels", name=channel)
    await console.press("Publish")
    await page.keyboard.type('{"n": 1')
    await page.keyboard.press("Control+Enter")
    await expect(console.dialog.get_by_role("alert")).to_contain_text("not valid JSON")
    await page.keyboard.type("}")
    await page.keyboard.press("Escape")
    await expect(page.get_by_role("button", name="Publish")).to_be_focused()
    await console.go("bans")
    await console.go("channels", name=channel)
    await console.press("Publish")
    await expect(body).to_have_value('{"n": 1}')

    await console.dialog.get_by_label("Event name").fill("error")
    await console.press("Publish", console.dialog)
    await expect(console.dialog.get_by_role("alert")).to_contain_text("Refused: ")
    await console.dialog.get_by_label("Event name").fill("note")
    await console.dialog.get_by_label("Sender").fill("u+17")
    console.proxy.lose = "POST"
    await console.press("Publish", console.dialog)
    await expect(console.dialog.get_by_role("alert")).to_contain_text("safe to try again")
    assert await console_stack.stored(channel) == [{"n": 1}]
    console.proxy.lose = None
    await console.confirm("Publish")

    await console.press("Publish")
    await expect(body).to_have_value("")
    await body.fill('{"n": 1}')
    await console.dialog.get_by_label("Kind").select_option("Text")
    await console.confirm("Publish")
    messages = (await console_stack.history(channel, server=console_stack.writer))["messages"]
    assert [(each["data"], each.get("event"), each.get("sender")) for each in messages] == [
        ({"n": 1}, "note", "u+17"),
        ('{"n": 1}', None, None),
    ]


async def test_an_edit_keeps_the_kind_and_every_digit(console, console_stack, channel):
    exact = '{"id":12345678901234567890123,"2":1.10,"1":[],"data":{"info":"a \\"old\\\\"}}'
    cases = [
        (exact, "application/json", "old", "new", exact.replace("old", "new")),
        ("\n41\n", "text/plain", "41", "42", '"\\n42\\n"'),
        ("a\r\nold", "text/plain", "old", "new", '"a\\r\\nnew"'),
        (b"\xff\x00\x01", "image/png", "AB", "AC", '"/wAC"'),
    ]
    await console.go("channels", name=channel)
    for number, (content, kind, old, new, stored) in enumerate(cases, 1):
        await console_stack.post(channel, content=content, headers={"Content-Type": kind})
        await expect(console.messages).to_have_count(number)
        await console.press("Edit", console.messages.first)
        box = console.dialog.get_by_role("textbox")
        await box.fill((await box.input_value()).replace(old, new))
        await console.confirm("Save")
        assert f'"data":{stored}' in await raw_history(console_stack, channel)
    assert json.loads(await raw_history(console_stack, channel))["messages"][-1]["encoding"] == "base64"
    await expect(console.messages.last).to_contain_text('"id": 12345678901234567890123, "2": 1.10')
    assert len({each.headers["idempotency-key"] for each in console.calls("PUT", "history")}) == len(cases)


async def test_retracting_and_erasing_ask_first_and_name_what_goes(console, console_stack, channel):
    await console_stack.publish(channel, ["one", "two", "three"])
    await console.go("channels", name=channel)
    await console.press("Retract", console.messages.filter(has_text="two"))
    await expect(console.dialog.locator("pre")).to_have_text("two")
    await console.page.keyboard.press("Enter")  # the focus starts on Cancel
    await expect(console.dialog).to_have_count(0)
    assert console.calls("DELETE", "history") == []
    await console.press("Retract", console.messages.filter(has_text="two"))
    await console.confirm("Retract")
    await console.shows("three", "one")
    await expect(console.page.locator("#screen :focus")).to_have_count(1)

    await console.press("Lock")
    await console.confirm("Lock")
    assert (await console_stack.writer.request("GET", f"/v1/locks/{channel}")).json()["locked"]
    await console.press("Unlock")
    await console.confirm("Unlock")
    assert not (await console_stack.writer.request("GET", f"/v1/locks/{channel}")).json()["locked"]

    await console.press("Erase")
    await expect(console.dialog).to_contain_text(f"{channel} will be deleted: 2 messages")
    console.proxy.lose = "DELETE"
    await console.press("Erase", console.dialog)
    await expect(console.dialog.get_by_role("alert")).to_be_visible()
    await console_stack.publish(channel, ["after"])
    console.proxy.lose = None
    await console.confirm("Erase")
    assert await console_stack.stored(channel) == ["after"]


async def test_odd_names_and_messages_stay_text_and_fit(console, console_stack, channel):
    odd, sender = f"{channel}/../?#&+%2F {MARKUP}\u202e", f"..//{MARKUP}" + "x" * 150
    huge, deep, hebrew = "y" * 900_000, "[" * 120 + "]" * 120, "\u05e9\u05dc\u05d5\u05dd!"
    about = {"channel": odd, "sender": sender, "event": "<b>e</b>", "info": json.dumps({MARKUP: "z" * 300})}
    bodies = [(bytes(range(256)), {}), (huge, TEXT), (deep, {}), (hebrew, TEXT), (MARKUP, TEXT)]
    for content, headers in bodies:
        answer = await console_stack.writer.request(
            "POST", "/v1/publish", params=about, content=content, headers=headers
        )
        assert answer.status_code == 201, answer.text
    page = console.page
    await console.go("channels", search=channel)
    await page.get_by_role("link", name=MARKUP).click()
    await expect(page.locator("#screen h1")).to_have_text(odd.replace("\u202e", "U+202E"))
    markup, right_to_left, nested, long, binary = (console.messages.nth(n) for n in range(5))
    await expect(markup.locator("pre")).to_have_text(MARKUP)
    await expect(right_to_left.locator("pre")).to_have_text(hebrew)
    await expect(binary).to_contain_text("Binary, 256 B")
    await expect(binary).to_contain_text("00 01 02 03")
    assert len(await long.inner_text()) < 2000
    await console.press("Show more", nested)
    assert "".join((await nested.locator("pre").inner_text()).split()) == deep
    async with page.expect_download() as started:
        await console.press("Download", long)
    assert (await (await started.value).path()).read_text() == huge
    await console.fits_a_phone()
    await console.check()

    await markup.get_by_role("link", name=sender).click()
    await console.press("Find")
    await expect(console.messages).to_have_count(5)
    await console.fits_a_phone()


async def test_a_hidden_tab_asks_nothing(console, console_stack, channel):
    page = console.page
    set_hidden = """value => {
        Object.defineProperty(document, "hidden", {value, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    await page.clock.install()
    await console.go("channels", name=channel)
    await eventually(lambda: len(console.calls("GET", "history")) > 1, "the tail to be polled")
    await page.evaluate(set_hidden, True)
    await page.evaluate("() => { const real = fetch; window.asked = 0; fetch = (r) => (asked++, real(r)) }")
    await console_stack.publish(channel, ["meanwhile"])
    await page.clock.run_for(20_000)
    assert await page.evaluate("asked") == 0
    await page.evaluate(set_hidden, False)
    await console.shows("meanwhile")
    await eventually(lambda: page.evaluate("asked"), "the polls to go on")
