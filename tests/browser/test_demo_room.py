"""The demo shows how many are reading and who is typing."""

# ruff: noqa: F811 (fixtures are imported)

import pytest
from playwright.async_api import expect

from tests.support import eventually

from .demo_tabs import dev, thread  # noqa: F401 (fixtures)

pytestmark = [pytest.mark.anyio, pytest.mark.browser, pytest.mark.slow]


async def test_readers_are_counted_and_typists_named_as_text(thread):
    phone = await thread.open(tab=await thread.blank_tab(viewport={"width": 320, "height": 640}))
    typist, frames = await thread.blank_tab(), []
    typist.page.on("websocket", lambda socket: socket.on("framesent", lambda frame: frames.append(frame)))
    await thread.open("ws", edge=1, tab=typist)
    readers, typing = phone.page.locator("#readers"), phone.page.locator("#typing")
    await expect(readers).to_have_text("2 reading")
    layout = "[document.documentElement.scrollWidth, document.getElementById('comments').offsetTop]"
    before = await phone.page.evaluate(layout)

    await typist.page.focus("#draft")
    await typist.page.evaluate("for (const key of 'Hello') document.execCommand('insertText', false, key)")
    await expect(typing).to_have_text(f"{await typist.page.inner_text('.send strong')} is typing…")
    assert sum('"op":"signal"' in frame for frame in frames) == 1
    await expect(typing).to_be_hidden()

    name = "<img src=x onerror=alert(1)>" + "W" * 32

    async def shown():
        thread.backend.signal(thread.channel, "typing", sender="u1", info={"name": name})
        return await typing.is_visible() and await typing.text_content() == f"{name} is typing…"

    await eventually(shown, "the name")
    assert await phone.page.evaluate(layout) == before
    assert not await typing.evaluate("(line) => line.closest('[aria-live], [role=status], [role=alert]')")
    await phone.flip("Go offline")
    await expect(readers).to_be_hidden()
