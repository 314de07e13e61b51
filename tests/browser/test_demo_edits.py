"""The demo's authors edit and delete, and its moderators ban."""

# ruff: noqa: F811 (fixtures are imported)

import json

import pytest
from playwright.async_api import expect

from .demo_tabs import dev, thread  # noqa: F401 (fixtures)

pytestmark = [pytest.mark.anyio, pytest.mark.browser]

MARKUP = '<img src=x onerror="alert(1)"> {{ 7 * 7 }} &amp;'


async def test_an_author_edits_by_keyboard_and_deletes(thread):
    thread.publish("theirs")
    author, reader = await thread.open(), await thread.open("sse", edge=1)
    await author.post("helo")
    await reader.shows(["theirs", "helo"])
    for comment in author.comment("theirs"), reader.comment("helo"):
        await expect(comment.locator(".actions :visible")).to_have_count(0)
        await expect(comment.locator(".edited")).to_be_hidden()
    ref = thread.backend.history(thread.channel).messages[-1].data["ref"]

    keyboard, field = author.page.keyboard, author.page.get_by_label("Edit your comment")
    await author.comment("helo").get_by_role("button", name="Edit").press("Enter")
    await keyboard.type(" never mind")
    for key in "Escape", "Enter":
        await keyboard.press(key)
    await expect(field).to_have_value("helo")
    await keyboard.type(", buy now")
    await keyboard.press("Control+Enter")
    await expect(author.page.locator(".editor .error")).to_contain_text("This looks like spam")
    await expect(field).to_have_value("helo, buy now")
    await field.fill(MARKUP)
    await keyboard.press("Control+Enter")
    await expect(author.page.locator(":focus")).to_have_text("Edit")
    for _ in "live", "rendered":
        for tab in author, reader:
            await tab.shows(["theirs", MARKUP])
            await expect(tab.comment(MARKUP).locator(".edited")).to_be_visible()
            await thread.open(tab=tab)

    await author.edit(MARKUP, "hello")
    await reader.shows(["theirs", "hello"])
    assert thread.backend.history(thread.channel).messages[-1].data == {"text": "hello", "ref": ref}
    await author.delete("hello")
    for tab in author, reader:
        await tab.shows(["theirs"])


async def test_an_edit_reaches_a_page_of_older_comments_that_was_on_its_way(thread):
    async def edit_meanwhile(route):
        stale = await route.fetch()
        thread.backend.edit(thread.channel, oldest.id, {"text": "changed"})
        thread.publish("newest")
        await tab.shows([*texts, "newest"])
        await route.fulfill(response=stale)

    texts = [str(n) for n in range(20)]
    oldest, *_ = thread.publish("stale", *texts)
    tab = await thread.open()
    await tab.page.route("**/v1/history*", edit_meanwhile)
    await tab.page.locator("#older").click()
    await tab.shows(["changed", *texts, "newest"])


async def test_an_open_editor_outlives_a_gap(thread):
    def relay(socket):
        socket.connect_to_server()
        sockets.append(socket)

    tab, sockets = await thread.blank_tab(), []
    await tab.page.route_web_socket("**/v1/ws*", relay)
    await thread.open("ws", tab=tab)
    await tab.post("half")
    await tab.comment("half").get_by_role("button", name="Edit").click()
    await tab.page.keyboard.type(" a")
    sockets[-1].send(json.dumps({"type": "gap", "channel": thread.channel, "reason": "reset"}))
    await expect(tab.page.locator("#notice")).to_contain_text("went missing")
    await tab.page.keyboard.type(" thought")
    await tab.page.keyboard.press("Control+Enter")
    await tab.shows(["half a thought"])


async def test_a_moderator_bans_removes_and_lifts(thread):
    thread.publish("by nobody")
    spammer, moderator = await thread.open(), await thread.open(edge=1)
    name = await spammer.page.locator("#composer strong").inner_text()
    for text in "one", "two":
        await spammer.post(text)
    await moderator.flip("Moderate")
    await expect(moderator.comment("by nobody").locator("summary:visible")).to_have_text(["Delete…"])
    await moderator.ban("one", MARKUP)
    row = moderator.page.locator("#bans li").filter(has_text=MARKUP)
    await expect(row).to_contain_text(name)

    await spammer.post("three")
    await spammer.edit("two", "2")
    for place in spammer.unsent, spammer.page.locator(".editor"):
        await expect(place).to_contain_text(f"You are banned from commenting. {MARKUP}")
    assert thread.stored() == ["by nobody", "one", "two"]

    await moderator.ban("two", MARKUP, remove=True)
    for tab in spammer, moderator:
        await tab.shows(["by nobody"])
    await thread.open(tab=moderator)
    await row.get_by_role("button", name="Lift ban").click()
    await expect(row).to_have_count(0)
    await spammer.page.get_by_role("button", name="Try again").click()
    await moderator.shows(["by nobody", "three"])
