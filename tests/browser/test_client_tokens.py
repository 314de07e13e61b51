"""The browser client renews tokens, and a bad token ends only what needs it."""

import time

import pytest

from tests.support import Site, eventually, token, unique
from tests.support.guards import Key, key_set

from .tabs import on_both_ways_to_post, on_each_transport

pytestmark = [pytest.mark.anyio, pytest.mark.browser]


@pytest.fixture
def stack(filtered_stack):
    return filtered_stack


@on_each_transport
async def test_tokens_are_renewed_before_and_after_expiry_with_no_loss(stack, open_tab, kind):
    channel = unique("room")
    signed = {"early": [], "late": []}

    def signer(name):
        def sign():
            signed[name].append(token(subscribe=[channel], expires_in=3600 if signed[name] else 3))
            return signed[name][-1]

        return sign

    early, late = await open_tab(kind, sign=signer("early")), await open_tab(kind, sign=signer("late"))
    # With its clock an hour behind, a page hears of the expiry only from the edge.
    await late.run("() => { const { now } = Date; Date.now = () => now() - 3_600_000; }")
    for tab in (early, late):
        await tab.follow(channel, after="0")
    sent = []

    async def both_renewed():
        sent.extend(await stack.publish(channel, [len(sent)]))
        return all(len(tokens) > 1 for tokens in signed.values())

    await eventually(both_renewed, "both pages to renew")
    await both_renewed()
    for tab in (early, late):
        assert await tab.data(channel, len(sent)) == list(range(len(sent)))
    assert [len(tokens) for tokens in signed.values()] == [2, 2]
    assert [each["state"] for each in await early.run("states")][1:] == ["connecting", "connected"]


@pytest.mark.firefox
@on_each_transport
async def test_a_token_that_cannot_be_mended_ends_only_its_own_channels(stack, open_tab, channel, kind):
    private = unique("room")
    await stack.publish(channel, [1])
    expired, elsewhere = token(subscribe=[private], expires_in=-60), token(subscribe=["room:other"])
    for options, code in [
        ({"token": expired}, "token_expired"),
        ({"sign": lambda: expired}, "token_expired"),
        ({"sign": lambda: elsewhere}, "forbidden"),
    ]:
        tab = await open_tab(kind, **options)
        await tab.follow(private, channel, after="0")
        assert [event["code"] for event in await tab.events(private, 1)] == [code]
        assert await tab.data(channel, 1) == [1]


@on_both_ways_to_post
async def test_a_failing_token_callback_holds_up_only_what_needs_it(stack, open_tab, channel, kind):
    private, guest = unique("room"), unique("guest")
    for each in (channel, private):
        await stack.publish(each, [1])
    tab = await open_tab()
    await tab.run(
        "(options) => start({ ...options, token: () => window.jwt ?? Promise.reject(new Error('down')) })",
        {"url": stack.edge.url, "transports": [kind]},
    )
    await tab.follow(channel, private, after="0")
    assert await tab.data(channel, 1) == [1]
    assert (await tab.post(guest, "not anonymously"))["code"] == "token_unavailable"
    await tab.run("(jwt) => { window.jwt = jwt }", token(subscribe=[private]))
    assert await tab.data(private, 1) == [1]


async def test_a_brief_absence_of_the_signing_keys_does_not_end_a_subscription(build_stack, open_tab):
    key, channel, keys = Key("ES256", "one"), unique("room"), []
    with Site(lambda _: (200, key_set(*keys)) if keys else (503, b"")) as provider:
        own = build_stack(edge_flags=("--jwks", provider.url))
        await own.publish(channel, ["there"])
        tab = await open_tab("ws", url=own.edge.url, sign=lambda: key.token(subscribe=[channel]))
        await tab.follow(channel, after="0")
        await tab.until("() => states.filter((each) => each.state === 'connecting').length > 1")
        keys.append(key)
        assert await tab.data(channel, 1) == ["there"]


async def test_a_post_is_refused_while_the_token_callback_fails(open_tab):
    def sign():
        raise RuntimeError("signed out")

    tab, channel = await open_tab("ws", sign=sign), unique("room")
    await tab.follow(channel)
    assert (await tab.post(channel, 1))["code"] == "token_unavailable"


@pytest.mark.firefox
@on_both_ways_to_post
async def test_a_callback_may_keep_its_token_until_it_expires(stack, open_tab, kind):
    channel, signed = unique("room"), []

    def sign():
        if not signed or time.time() >= signed[-1][0]:
            signed.append(
                (
                    int(time.time()) + (life := 3600 if signed else 3),
                    token(subscribe=[channel], expires_in=life),
                )
            )
        return signed[-1][1]

    tab = await open_tab(kind, sign=sign)
    await tab.follow(channel, after="0")
    await eventually(lambda: len(signed) > 1, "a second token")
    await stack.publish(channel, ["later"])
    assert await tab.data(channel, 1) == ["later"]
