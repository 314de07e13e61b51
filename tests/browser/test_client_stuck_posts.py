"""Posts that do not go through: each ends with an answer, and none is stored twice."""

import threading

import pytest

from tests.support import RULES, Site, eventually, unique

from .tabs import on_both_ways_to_post

pytestmark = [pytest.mark.anyio, pytest.mark.browser]

ALL = "([channel, values]) => Promise.all(values.map((each) => outcome(channel, each)))"


@pytest.fixture(scope="module")
def stack(shared_stack):
    over = threading.Event()

    def judge(call):
        if call.json()["data"] == "slow":
            over.wait()
        return 204, b""

    with Site(judge) as slow_filter:
        rules = "".join(
            f"""
            [[channels]]
            match = "{name}:*"
            subscribe = "anyone"
            publish = "anyone"
            filter_url = "{slow_filter.url}"
            filter_timeout = "{timeout}"
            """
            for name, timeout in [("hasty", "1s"), ("patient", "1m")]
        )
        yield shared_stack(config=rules + RULES)
        over.set()


@pytest.mark.parametrize("kind", ["ws", "sse", None], ids=["ws", "sse", "no subscription"])
async def test_a_post_that_the_filter_never_judges_fails_and_the_next_goes_on(stack, open_tab, kind):
    channel = unique("hasty")
    tab = await open_tab(kind, postTimeout=9000)
    if kind:
        await tab.follow(channel)
    assert await tab.run(ALL, [channel, ["slow", "fine"]]) == [["unavailable", True], "stored"]
    assert await stack.stored(channel) == ["fine"]


@pytest.mark.parametrize("kind", ["ws", None], ids=["ws", "no subscription"])
async def test_posts_that_are_stuck_together_fail_together(open_tab, kind):
    channel = unique("patient")
    tab = await open_tab(kind, postTimeout=1500)
    if kind:
        await tab.follow(channel)
    first, *behind = await tab.run(ALL, [channel, ["slow"] * 50])
    assert (first, behind[1:]) == (["unreachable", True], [["timed_out", False]] * 48)


async def test_a_post_that_goes_through_gives_those_behind_it_no_more_time(open_tab, network):
    tab = await open_tab(url=network.url, postTimeout=9000)
    outcomes = await tab.run(ALL, [unique("hasty"), ["slow", "fine", "slow"]])
    assert outcomes[1] == "stored"
    *_, last_but_one, last = [each for each in network.targets if each.startswith("/v1/publish")]
    assert "age=" not in last_but_one + last  # the last post was past its resends


async def test_a_post_that_only_a_proxy_keeps_from_the_edge_fails(open_tab, network):
    network.blocked = {"publish"}
    tab = await open_tab(url=network.url, postTimeout=1500)
    assert await tab.run(ALL, [unique("guest"), [1]]) == [["unreachable", True]]


async def test_a_post_goes_to_an_edge_that_answers_although_no_subscription_connects(
    stack, open_tab, network
):
    channel, network.blocked = unique("guest"), {"ws"}
    tab = await open_tab("ws", url=network.url, connectTimeout=1000)
    await tab.follow(channel)
    await tab.run("(c) => { outcome(c, 1).then((result) => (window.result = result)) }", channel)
    await tab.until("window.result")
    assert (await tab.run("result"), await stack.stored(channel)) == ("stored", [1])


async def test_reconnects_do_not_keep_a_stuck_post_waiting(open_tab, network):
    channel, tab = unique("hasty"), await open_tab("sse", url=network.url, postTimeout=9000)
    await tab.follow(channel)
    await tab.reaches()
    await tab.run("(c) => { outcome(c, 'slow').then((result) => (window.result = result)) }", channel)
    cut_at = 0

    async def cut_now_and_then():
        nonlocal cut_at
        if (tries := network.routes.count("publish")) >= cut_at + 3:
            cut_at = tries
            network.cut()
        return await tab.run("window.result")

    assert (await eventually(cut_now_and_then, "the post to fail"))[1] is True
    assert cut_at


async def test_a_post_outwaits_the_timeout_while_no_edge_answers(stack, open_tab, network):
    channel, network.blocked = unique("guest"), {"publish", "history"}
    tab = await open_tab(url=network.url, postTimeout=1500)
    await tab.run("(c) => { window.since = performance.now(); window.waiting = outcome(c, 1) }", channel)
    await tab.until("performance.now() - since > 2000")
    network.blocked = set()
    assert (await tab.run("waiting"), await stack.stored(channel)) == ("stored", [1])


@on_both_ways_to_post
async def test_a_post_that_may_be_stored_is_not_stored_again_after_a_long_sleep(
    stack, open_tab, network, channel, kind
):
    guest = unique("guest")
    tab = await open_tab(kind, url=network.url)
    await tab.follow(channel)
    await tab.reaches()
    network.buffered = {"ws"}
    await tab.page.route("**/v1/publish*", lambda route: route.fetch(), times=1)  # and no answer comes
    await tab.run("(c) => { window.waiting = Promise.all([outcome(c, 1), outcome(c, 2)]) }", guest)
    await eventually(lambda: stack.stored(guest), "the first try to be stored")
    await tab.run("() => { client.disconnect(); const { now } = Date; Date.now = () => now() + 600_000 }")
    network.buffered = set()
    assert await tab.run("client.connect(), waiting") == [["too_late", True], "stored"]
    assert await stack.stored(guest) == [1, 2]
