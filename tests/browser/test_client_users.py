"""The browser client when one user logs out and another logs in, with no reload."""

import pytest

from tests.support import eventually, token, unique

from .tabs import on_both_ways_to_post, on_each_transport

pytestmark = [pytest.mark.anyio, pytest.mark.browser]


@pytest.fixture(scope="module")
def stack(shared_stack):
    return shared_stack()


class Login:
    """A site's token endpoint."""

    def __init__(self, user):
        self.user, self.calls = user, 0

    def sign(self):
        self.calls += 1
        if self.user == "nobody":
            raise RuntimeError("logged out")
        grants = {"subscribe": [f"private:{self.user}:*"], "publish": ["guest:*", "room:*"]}
        return self.user and token(sub=self.user, expires_in=600, **grants)


async def senders(stack, channel):
    return [(each.get("sender"), each["data"]) for each in (await stack.history(channel))["messages"]]


@pytest.mark.firefox
@on_each_transport
async def test_a_new_user_posts_as_themselves_and_loses_the_old_ones_channels(stack, open_tab, kind):
    login, channel, inbox = Login("ann"), unique("guest"), unique("private:ann")
    tab = await open_tab(kind, sign=login.sign)
    await tab.follow(channel, inbox, after="0")
    await tab.post(channel, 1)
    login.user = "bob"
    await tab.run("(c) => (client.setToken(signToken), post(c, 2))", channel)
    assert [event["code"] for event in await tab.events(inbox, 1)] == ["forbidden"]
    await tab.run("(c) => (client.setToken(null), post(c, 3))", channel)
    await tab.run("([c, jwt]) => (client.setToken(jwt), post(c, 4))", [channel, token(sub="cy")])
    assert await tab.data(channel, 4) == [1, 2, 3, 4]
    assert await senders(stack, channel) == [("ann", 1), ("bob", 2), (None, 3), ("cy", 4)]


@on_both_ways_to_post
async def test_the_old_token_is_not_used_when_no_new_one_can_be_had(stack, open_tab, kind):
    login, channel = Login("ann"), unique("guest")
    tab = await open_tab(kind, sign=login.sign)
    await tab.follow(channel)
    await tab.reaches()
    login.user = "nobody"
    refusal = await tab.run("(c) => (client.setToken(signToken), post(c, 1))", channel)
    assert (refusal["code"], await stack.stored(channel)) == ("token_unavailable", [])


@on_both_ways_to_post
@pytest.mark.parametrize(
    ("first", "second"), [("ann", "bob"), ("ann", None), (None, "bob"), ("nobody", "bob"), ("ann", "ann")]
)
async def test_a_waiting_post_is_sent_only_as_its_author(stack, open_tab, kind, first, second):
    login, channel = Login(first), unique("guest")
    tab = await open_tab(kind, sign=login.sign)
    await tab.follow(channel)
    await tab.reaches()
    await tab.run("(c) => { client.disconnect(); window.waiting = outcome(c, 'before') }", channel)
    await tab.run("(c) => client.history(c)", channel)  # by then the callback has answered
    login.user = second
    await tab.run("(c) => (client.setToken(signToken), client.connect(), post(c, 'after'))", channel)
    same = first == second
    assert await tab.run("waiting") == ("stored" if same else ["sender_changed", False])
    assert await senders(stack, channel) == [(first, "before")] * same + [(second, "after")]


async def test_a_renewal_that_brings_another_user_does_not_take_over_a_post(stack, open_tab):
    login, channel = Login("ann"), unique("guest")
    tab = await open_tab(sign=login.sign)
    await tab.run("(c) => { client.disconnect(); window.waiting = outcome(c, 1) }", channel)
    await eventually(lambda: login.calls, "the client to ask who is posting")
    await tab.run("(c) => client.history(c)", channel)
    login.user = "bob"  # in another tab
    await tab.run("() => { const { now } = Date; Date.now = () => now() + 3_600_000; client.connect() }")
    assert (await tab.run("waiting"), await stack.stored(channel)) == (["sender_changed", False], [])


async def test_a_renewal_that_a_post_sets_off_does_not_take_it_over(stack, open_tab):
    login, channel = Login("ann"), unique("guest")
    tab = await open_tab(sign=login.sign)
    await tab.post(channel, 1)
    login.user = "bob"  # in another tab
    await tab.run("() => { const { now } = Date; Date.now = () => now() + 3_600_000 }")
    assert await tab.run("(c) => outcome(c, 2)", channel) == ["sender_changed", False]
    assert await senders(stack, channel) == [("ann", 1)]


async def test_a_new_token_does_not_wait_for_the_old_callback(stack, open_tab):
    channel, tab = unique("guest"), await open_tab(silenceTimeout=600_000)
    await tab.run("() => client.setToken(() => new Promise(() => (window.asked = true)))")
    await tab.follow(channel, after="0")
    await tab.until("window.asked")
    await tab.run("([c, jwt]) => { client.setToken(jwt); post(c, 1) }", [channel, token(sub="cy")])
    assert await tab.data(channel, 1) == [1]


async def test_a_visitor_who_had_no_token_is_asked_again_on_posting(stack, open_tab):
    login, channel = Login(None), unique("guest")
    tab = await open_tab(sign=login.sign)
    await tab.post(channel, 1)
    login.user = "ann"
    await tab.post(channel, 2)
    assert await senders(stack, channel) == [(None, 1), ("ann", 2)]
