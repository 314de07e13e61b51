"""A rule's rate limit counts each sender across all edges, and a guest by address."""

import asyncio
import itertools

import pytest

from tests.support import POSTERS, HttpPoster, token, unique

pytestmark = pytest.mark.anyio

_networks = itertools.count(1)


def somebody():
    return token(sub=unique("user"), publish=["*"])


def an_address():
    return f"2001:db8:{next(_networks):x}::1"


def forwarded(*addresses):
    return {"X-Forwarded-For": ", ".join(addresses)}


@pytest.fixture
def posters(guarded, site):
    """Both ways of posting, on two edges."""
    return [kind(edge) for kind in POSTERS for edge in guarded.edges[:2]]


@pytest.fixture
def sender(site):
    """Makes the token of a new sender, which both of those edges accept."""
    return lambda: site.keys["ES256"].token(sub=unique("user"), publish=["*"])


@pytest.mark.redis_server
async def test_a_sender_has_one_allowance_for_all_edges_and_channels_of_a_rule(guarded, posters, sender):
    ann, channels = sender(), [unique("limited") for _ in range(12)]
    posts = [poster.post(c, 1, token=ann) for poster, c in zip(posters * 3, channels, strict=True)]
    replies = await asyncio.gather(*posts)
    refused = [reply for reply in replies if reply.type == "error"]
    assert [(r.status, r.code, 0 < r.retry_after <= 3600) for r in refused] == [
        (429, "rate_limited", True)
    ] * 9
    assert sum([len(await guarded.stored(channel)) for channel in channels]) == 3

    assert (await posters[0].post(channels[0], 1, token=sender())).type == "ok"
    assert (await posters[0].post(unique("limited-filtered"), 1, token=ann)).type == "ok"


@pytest.mark.redis_server
async def test_a_repeat_is_not_counted_and_is_answered_even_over_the_limit(posters, sender):
    ann, channel = sender(), unique("limited")
    first = {(await poster.post(channel, 0, token=ann, key="k")).id for poster in posters}
    replies = [await posters[0].post(channel, n, token=ann) for n in range(3)]
    assert [reply.type for reply in replies] == ["ok", "ok", "error"]
    assert {(await posters[0].post(channel, 0, token=ann, key="k")).id} == first


async def test_refused_spam_counts_and_a_limited_sender_does_not_reach_the_filter(site, posters, sender):
    ann, channel = sender(), unique("limited-filtered")
    codes = [(await poster.post(channel, {"status": 403}, token=ann)).code for poster in posters]
    assert codes == ["rejected"] * 3 + ["rate_limited"]
    assert len(site.judged(channel)) == 3


async def test_waiting_as_told_is_enough(posters, sender):
    ann, channel = sender(), unique("limited-briefly")
    replies = await asyncio.gather(*(poster.post(channel, 1, token=ann) for poster in posters))
    await asyncio.sleep(max(reply.get("retry_after", 0) for reply in replies))
    assert "rate_limited" in [reply.get("code") for reply in replies]
    assert (await posters[0].post(channel, 1, token=ann)).type == "ok"


async def test_a_backend_is_not_limited(guarded):
    channel = unique("limited")
    for n in range(5):
        assert (await guarded.post(channel, json=n, params={"sender": "ann"})).status_code == 201


async def test_a_forwarded_address_from_a_stranger_counts_for_nothing(guarded):
    channel = unique("by-address")
    posters = [kind(edge) for kind in POSTERS for edge in guarded.edges[1:]]
    replies = [await poster.post(channel, 1, headers=forwarded(an_address())) for poster in posters]
    assert [reply.type for reply in replies] == ["ok", "ok", "error", "error"]


async def test_behind_a_trusted_proxy_each_guest_has_an_allowance(guarded, poster_class):
    poster, channel, guest = poster_class(guarded.edge), unique("by-proxy"), an_address()
    # The guest writes what it likes at the left; the proxy appends the address that it saw.
    replies = [await poster.post(channel, 1, headers=forwarded(an_address(), guest)) for _ in range(3)]
    assert [reply.type for reply in replies] == ["ok", "ok", "error"]
    assert (await poster.post(channel, 1, headers=forwarded(an_address()))).type == "ok"
    assert (await poster.post(channel, 1, headers=forwarded(guest), token=somebody())).type == "ok"


async def test_the_address_is_the_nearest_that_is_not_a_trusted_proxy(guarded, site):
    channel = unique("filtered")
    cases = {
        "198.51.100.7": "198.51.100.7",
        "203.0.113.9, 198.51.100.7, 192.0.2.1,192.0.2.2": "198.51.100.7",
        "2001:DB8:0::7": "2001:db8::7",
        "198.51.100.7, <nonsense>": "127.0.0.1",
    }
    for header in cases:
        await HttpPoster(guarded.edge).post(channel, 1, headers=forwarded(header))
    assert [call.json()["address"] for call in site.judged(channel)] == list(cases.values())
