"""The demo when a hand slips, a page is reloaded, a request fails or the screen is small."""

# ruff: noqa: F811 (fixtures are imported)

import pytest
from playwright.async_api import expect

from tests.support import eventually

from .demo_tabs import dev, thread  # noqa: F401 (fixtures)

pytestmark = [pytest.mark.anyio, pytest.mark.browser]

CUT_OFF = """() => [...document.querySelectorAll("body *")]
  .filter((each) => each.checkVisibility() && !each.closest("select, .avatar"))
  .filter((each) => {
    const { left, right } = each.getBoundingClientRect();
    const frame = (each.parentElement.closest(".card") ?? document.body).getBoundingClientRect();
    return left < frame.left - 1 || right > frame.right + 1 || each.scrollWidth > each.clientWidth + 9;
  })
  .map((each) => each.outerHTML.slice(0, 80))"""


async def moderating(thread, tab=None):
    tab = await thread.open(tab=tab)
    await tab.flip("Moderate")
    return tab


async def centre(locator):
    await locator.scroll_into_view_if_needed()
    box = await locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def test_a_double_click_deletes_one_comment(thread):
    thread.publish("a", "b", "c")
    tab = await moderating(thread)
    await tab.comment("c").get_by_text("Delete…").dblclick()
    place = await centre(tab.page.get_by_role("button", name="Delete this comment"))
    await tab.page.mouse.click(*place)
    await tab.shows(["a", "b"])
    await tab.page.mouse.click(*place)
    await tab.post("afterwards")
    await tab.shows(["a", "b", "afterwards"])
    assert thread.stored() == ["a", "b", "afterwards"]


@pytest.mark.parametrize("step", ["Delete…", "Delete this comment"])
async def test_a_comment_that_arrives_just_before_the_click_is_not_deleted(thread, step):
    thread.publish("meant")
    tab = await moderating(thread)
    if step != "Delete…":
        await tab.comment("meant").get_by_text("Delete…").click()
    place = await centre(tab.comment("meant").get_by_text(step))
    thread.publish("new")
    await tab.shows(["meant", "new"])
    await tab.page.mouse.click(*place)
    await tab.post("afterwards")
    await tab.shows(["meant", "new", "afterwards"])
    assert thread.stored() == ["meant", "new", "afterwards"]


async def test_a_draft_a_refused_and_an_unsent_comment_outlive_a_reload(thread):
    tab = await thread.open()
    await tab.post("buy now")
    await expect(tab.unsent).to_have_attribute("data-state", "refused")
    await tab.flip("Go offline")
    await tab.post("first")
    await tab.post("second")
    await tab.page.locator("#draft").fill("half a thought")
    for _ in range(2):
        await tab.page.reload()
        await tab.is_("Live")
        await tab.shows(["first", "second"])
        await expect(tab.unsent).to_contain_text(["This looks like spam"])
        await expect(tab.unsent.locator(".text")).to_have_text(["buy now"])
        await expect(tab.page.locator("#draft")).to_have_value("half a thought")
    assert thread.stored() == ["first", "second"]


async def test_a_comment_that_was_stored_unawares_is_not_sent_again_after_a_reload(thread):
    """Its key may have been forgotten by then."""
    tab, posts = await thread.blank_tab(), []
    tab.page.on("request", lambda request: "/v1/publish" in request.url and posts.append(request))
    await tab.page.route("**/v1/publish*", lambda route: route.fetch())  # and the answer never comes
    await thread.open("poll", tab=tab)
    await tab.page.route("**/v1/poll*", lambda route: None)
    async with tab.page.expect_request("**/v1/poll*"):
        thread.publish("ends the poll that was out")
    await tab.post("once")
    await eventually(lambda: "once" in thread.stored(), "the post to be stored")
    await expect(tab.unsent).to_have_count(1)
    await tab.page.goto("about:blank")
    await tab.page.unroute_all(behavior="ignoreErrors")
    await thread.open("poll", tab=tab)
    await expect(tab.unsent).to_have_count(0)
    await tab.shows(["ends the poll that was out", "once"])
    assert len(posts) == 1


async def test_a_comment_that_is_too_long_is_not_cut(thread):
    tab = await thread.open()
    draft = tab.page.locator("#draft")
    await draft.focus()
    await tab.page.keyboard.insert_text("x" * 2507)
    await tab.page.get_by_role("button", name="Post").click()
    await expect(tab.page.locator("#excess")).to_have_text("507 over the limit of 2,000 characters.")
    await expect(draft).to_have_value("x" * 2507)
    await tab.post("😀" * 2000)
    await tab.shows(["😀" * 2000])
    await expect(tab.page.locator("#excess")).to_be_empty()


async def test_an_error_shows_beside_its_action(thread):
    thread.publish(*map(str, range(25)))
    tab = await moderating(thread)
    for pattern in "**/delete*", "**/moderator*", "**/v1/history*":
        await tab.page.route(pattern, lambda route: route.abort())
    await tab.delete("5")
    await expect(tab.comment("5").get_by_text("could not be deleted")).to_be_in_viewport(ratio=1)
    await tab.page.locator("#older").click()
    await expect(tab.page.get_by_text("could not be loaded")).to_be_in_viewport(ratio=1)
    await tab.page.get_by_role("switch", name="Moderate").click()
    await expect(tab.page.get_by_text("Moderating is unavailable")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("transport", ["auto", "iframe"])
async def test_the_second_edge_serves_the_page_while_the_first_hangs(dev, thread, transport):
    tab = await thread.blank_tab()
    await tab.page.route(f"http://127.0.0.1:{dev.edge_ports[0]}/**", lambda route: None)
    await thread.open(transport, edge=0, tab=tab)
    await expect(tab.page.locator("#edge")).to_have_text(f"127.0.0.1:{dev.edge_ports[1]}")
    await tab.post("hello")
    await tab.shows(["hello"])


async def test_a_comment_waits_until_an_edge_serves_the_client(thread):
    tab = await thread.blank_tab()
    await tab.page.route("**/v1/client.js*", lambda route: route.abort())
    await tab.page.goto(thread.url)
    await tab.post("early")
    await expect(tab.page.locator("#notice")).to_contain_text("unavailable")
    await tab.page.unroute_all()
    await tab.shows(["early"])
    await expect(tab.page.locator("#notice")).to_be_empty()


async def test_older_comments_take_the_place_of_a_deleted_page(thread):
    texts = [str(n) for n in range(66)]
    published = thread.publish(*texts)
    tab = await thread.open()
    for each in published[-20:]:
        thread.backend.retract(thread.channel, each.id)
    await tab.shows(texts[-40:-20])
    await expect(tab.page.get_by_text("No comments here yet")).to_be_hidden()


async def test_a_bad_link_gets_a_page(thread):
    thread.publish("there")
    tab = await thread.blank_tab()
    assert (await tab.page.goto(f"{thread.url}*")).status == 404
    await expect(tab.page.get_by_role("heading")).to_have_text("That did not work")
    assert (await tab.page.goto(f"{thread.url}&before=zzz")).status == 400
    await tab.page.get_by_role("link", name="Back to the newest").click()
    await tab.shows(["there"])


async def test_everything_fits_a_narrow_screen_with_large_text(thread):
    thread.publish(*map(str, range(21)))
    tab = await moderating(thread, await thread.blank_tab(viewport={"width": 360, "height": 640}))
    await tab.page.evaluate("document.documentElement.style.fontSize = '200%'")
    await tab.post("buy now")
    await expect(tab.unsent).to_have_attribute("data-state", "refused")
    await tab.comment("20").get_by_text("Delete…").click()
    assert await tab.page.evaluate(CUT_OFF) == []
    await tab.post("mine")
    await tab.ban("mine", "x" * 200)
    await expect(tab.page.locator("#bans li:focus")).to_contain_text("x" * 200)
    for control in "Ban…", "Edit":
        await tab.comment("mine").get_by_text(control, exact=True).click()
        assert await tab.page.evaluate(CUT_OFF) == []
