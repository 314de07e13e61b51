"""The demo page in Chromium, as `tailrace dev` serves it: on another origin than its two edges."""

# ruff: noqa: F811 (fixtures are imported)

import json
import os
import signal
from types import SimpleNamespace

import httpx
import pytest
from playwright.async_api import expect

from tailrace import Draft
from tests.support import eventually, require
from tests.support.raw_http import RawHttp

from .demo_tabs import dev, thread  # noqa: F401 (fixtures)

pytestmark = [pytest.mark.anyio, pytest.mark.browser]

TRANSPORTS = ["ws", "sse", "poll", "iframe"]
TRIMMING = """
[limits]
burst_seconds = 0

[[channels]]
match = "tailrace-demo:*"
subscribe = "anyone"
keep_messages = 500
"""
MARKUP = [
    "</script><script>parent.ran = 1; alert(1)</script>",
    '<img src=x onerror="alert(1)">',
    '");alert(1);// <!-- {{ 7 * 7 }} &amp; \\u003c',
]


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_two_tabs_agree_after_going_offline_and_losing_an_edge(dev, thread, transport):
    require("ps")
    doomed = TRANSPORTS.index(transport) % 2  # in turns, as one that keeps dying is restarted ever later
    doomed_host, other_host = (f"127.0.0.1:{dev.edge_ports[index]}" for index in (doomed, 1 - doomed))
    one = await thread.blank_tab()
    urls = []
    one.page.on("request", lambda request: urls.append(request.url))
    one.page.on("websocket", lambda socket: urls.append(socket.url))
    await thread.open(transport, doomed, one)
    two = await thread.open(transport, 1 - doomed)
    await expect(one.page.locator("#edge")).to_have_text(doomed_host)
    await expect(two.page.locator("#edge")).to_have_text(other_host)
    assert any(f"{doomed_host}/v1/{transport}" in url for url in urls)

    await one.post("1")
    await two.shows(["1"])
    await two.post("2")
    await one.shows(["1", "2"])
    await expect(one.page.locator("#latency")).to_contain_text("ms")

    await one.flip("Go offline")
    await one.is_("Offline")
    await one.post("5")
    await two.post("3")
    await two.post("4")
    await two.shows(list("1234"))
    await one.shows(list("12"))
    await expect(one.unsent).to_have_attribute("data-state", "pending")
    await one.flip("Go offline")
    await one.shows(list("12345"))

    await expect(one.page.locator("#edge")).to_have_text(doomed_host)
    os.kill(dev.child(f"--bind {doomed_host}"), signal.SIGKILL)
    await two.post("6")
    await two.shows(list("123456"))
    await one.post("7")
    for tab in one, two:
        await tab.shows(list("1234567"))
        await expect(tab.unsent).to_have_count(0)
    assert thread.stored() == list("1234567")


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_comment_between_rendering_and_subscribing_appears_once(thread, transport):
    async def publish_first(route):
        await tab.shows(["rendered"])
        thread.publish("between")
        await route.continue_()

    thread.publish("rendered")
    tab = await thread.blank_tab()
    await tab.page.route("**/static/thread.js", publish_first)
    await thread.open(transport, tab=tab)
    thread.publish("live")
    await tab.shows(["rendered", "between", "live"])


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_markup_stays_text(thread, transport):
    thread.backend.publish_batch(
        Draft(thread.channel, {"text": text}, info={"name": text}) for text in MARKUP
    )
    tab = await thread.open(transport)
    for text in MARKUP:
        await tab.post(text)
    await tab.shows(MARKUP * 2)
    await expect(tab.page.locator("#comments :is(img, script)")).to_have_count(0)
    assert await tab.page.evaluate("window.ran") is None
    for frame in tab.page.main_frame.child_frames:
        assert await frame.locator("img").count() == 0


async def test_a_message_of_any_shape_looks_the_same_live_and_rendered(thread):
    tab = await thread.open()
    shapes = [None, 7, [], {"text": {"text": 1}}, {"text": None}, b"\xff", "plain", {"text": "😀" * 3000}]
    infos = [7, "x", [], {"name": 7}, {"name": " "}, {"name": "😀" * 500}, None, {"name": []}]
    thread.backend.publish_batch(
        Draft(thread.channel, data, info=info) for data, info in zip(shapes, infos, strict=True)
    )
    for _ in "live", "rendered":
        await tab.shows([""] * 6 + ["plain", "😀" * 2000])
        names = ["Anonymous"] * 2 + ["😀" * 60] + ["Anonymous"] * 5
        await expect(tab.page.locator("#comments .author")).to_have_text(names)
        await tab.page.set_viewport_size({"width": 320, "height": 640})
        assert await tab.page.evaluate("document.documentElement.scrollWidth") == 320
        await thread.open(tab=tab)


@pytest.mark.parametrize("transport", ["ws", "sse"])
async def test_a_post_whose_acknowledgement_is_lost_is_stored_once(thread, transport):
    acknowledged = []

    async def lose_first_answer(route):
        response = await route.fetch()
        acknowledged.append((await response.json())["id"])
        await (route.abort() if len(acknowledged) == 1 else route.fulfill(response=response))

    def lose_first_reply(socket):
        async def relay(frame):
            reply = json.loads(frame)
            if reply["type"] == "ok" and "id" in reply:
                acknowledged.append(reply["id"])
                if len(acknowledged) == 1:
                    return await socket.close(code=1012)
            return socket.send(frame)

        socket.connect_to_server().on_message(relay)

    tab = await thread.blank_tab()
    await tab.page.route("**/v1/publish*", lose_first_answer)
    await tab.page.route_web_socket("**/v1/ws*", lose_first_reply)
    await thread.open(transport, tab=tab)
    await tab.post("once")
    await eventually(lambda: len(acknowledged) == 2, "the post to be sent again")
    assert acknowledged[0] == acknowledged[1]
    await tab.post("next")
    await tab.shows(["once", "next"])
    assert thread.stored() == ["once", "next"]


@pytest.mark.parametrize("transport", ["ws", "poll"])
async def test_spam_is_refused_with_its_reason_and_reaches_nobody(thread, transport):
    poster, reader = await thread.open(transport, 0), await thread.open(transport, 1)
    await poster.post("BUY NOW, friends")
    await expect(poster.unsent).to_have_attribute("data-state", "refused")
    await expect(poster.unsent).to_contain_text("This looks like spam: it says “BUY NOW”.")
    await poster.page.get_by_role("button", name="Edit").click()
    await expect(poster.page.locator("#draft")).to_have_value("BUY NOW, friends")
    await poster.post("Hello, friends")
    for tab in poster, reader:
        await tab.shows(["Hello, friends"])
        await expect(tab.unsent).to_have_count(0)
    assert thread.stored() == ["Hello, friends"]


async def test_a_moderators_delete_reaches_every_tab_even_one_that_was_away(thread):
    thread.publish("keep", "rude")
    moderator, away = await thread.open(edge=0), await thread.open(edge=1)
    await away.flip("Go offline")
    await expect(moderator.comment("rude").get_by_text("Delete…")).to_be_hidden()
    await moderator.flip("Moderate")
    await moderator.delete("rude")
    await moderator.shows(["keep"])
    await away.shows(["keep", "rude"])
    await away.flip("Go offline")
    await away.shows(["keep"])
    assert thread.stored() == ["keep"]


async def test_an_erased_thread_empties_and_goes_on(thread):
    thread.publish(*map(str, range(25)))
    tab = await thread.open()
    thread.backend.erase(thread.channel)
    thread.publish("afterwards")
    await tab.shows(["afterwards"])
    await expect(tab.page.locator("#notice")).to_have_text("This thread was cleared.")
    await expect(tab.page.locator("#older")).to_be_hidden()


@pytest.mark.parametrize("dev", [TRIMMING], ids=["trimming"], indirect=True)
async def test_a_gap_is_admitted_and_the_newest_comments_are_shown(thread):
    thread.publish("trimmed")
    tab = await thread.open()
    await tab.flip("Go offline")
    texts = [str(n) for n in range(700)]
    thread.publish(*texts)
    await tab.flip("Go offline")
    await expect(tab.page.locator("#notice")).to_contain_text("went missing")
    thread.publish("live")
    await tab.shows([*texts[-20:], "live"])


async def test_older_comments_posting_and_changing_transport_by_keyboard(thread):
    texts = [str(n) for n in range(45)]
    thread.publish(*texts)
    tab = await thread.open()
    for shown in 40, 45:
        await tab.page.locator("#older").press("Enter")
        await tab.shows(texts[-shown:])
    await expect(tab.page.locator("#older")).to_be_hidden()
    await expect(tab.page.locator("#comments > li:focus .text")).to_have_text("4")

    async with tab.page.expect_request("**/v1/sse*"):
        await tab.page.get_by_label("Transport").press("s")
    for key in "Tab", "Tab", "h", "i", "Control+Enter":
        await tab.page.keyboard.press(key)
    await tab.shows([*texts, "hi"])


async def test_reading_and_moderating_need_no_javascript(thread):
    texts = [*map(str, range(22)), *MARKUP]
    thread.publish(*texts)
    tab = await thread.blank_tab(java_script_enabled=False)
    await tab.page.goto(thread.url)
    await tab.shows(texts[-20:])
    await expect(tab.page.locator("#composer")).to_be_hidden()
    await tab.page.get_by_role("link", name="Older comments").click()
    await tab.shows(texts[:5])
    await tab.page.get_by_role("link", name="Back to the newest").click()
    await tab.flip("Moderate")
    await tab.delete(texts[-1])
    await tab.shows(texts[-21:-1])


async def test_the_site_refuses_what_it_should(dev, thread):
    [comment] = thread.publish("stays")
    options = {"base_url": f"http://127.0.0.1:{dev.demo_port}", "params": {"thread": thread.name}}
    with httpx.Client(**options, trust_env=False) as visitor:
        assert visitor.post("/delete", data={"id": comment.id}).status_code == 403
        assert visitor.post("/filter", json={"data": {"text": "unsigned"}}).status_code == 401
        assert visitor.post("/token", params={"thread": "*"}).status_code == 404
        assert visitor.post("/token", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
        assert visitor.get("/", params={"before": "nonsense"}).status_code == 400
        form = {"sender": thread.name, "remove": "on"}
        assert [visitor.post(path, data=form).status_code for path in ("/ban", "/unban")] == [403, 403]
        assert visitor.get("/bans").status_code == 403

        assert visitor.post("/moderator", data={"on": "true"}).status_code == 204
        for headers in {"Sec-Fetch-Site": "same-site"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}:
            assert visitor.post("/ban", data=form, headers=headers).status_code == 403
        for bad in {"reason": "x" * 201}, {"sender": ""}, {"sender": "a\nb"}:
            assert visitor.post("/ban", data=form | bad).status_code == 400
        assert thread.backend.ban_info(thread.name) is None
        thread.backend.ban(thread.name, reason="the backend's own")
        own = {"Origin": options["base_url"]}
        for path in "/ban", "/unban":
            assert visitor.post(path, data=form, headers=own).status_code == 409
        assert thread.name not in visitor.get("/bans").text
        assert thread.backend.ban_info(thread.name).reason == "the backend's own"
    assert thread.stored() == ["stays"]


def test_a_refusal_keeps_the_connection_although_its_body_comes_late(dev):
    site = SimpleNamespace(port=dev.demo_port, headers={})
    with RawHttp(site) as late, RawHttp(site) as other:
        refused = late.request("POST", "/delete", body=b"id=1-1")
        late.send(refused[:-1])
        for connection, data in (other, refused), (other, refused), (late, refused[-1:]), (late, refused):
            connection.send(data)
            assert connection.response().status_code == 403
