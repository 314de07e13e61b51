"""Bans and locks."""

import asyncio
import time

import pytest

from tailrace_shared.model.names import matches
from tests.support import POSTERS, eventually, problem, route, unique
from tests.support.moderating import about, ban, fresh_token, lock, someone, unban
from tests.support.tokens import EDGE_KEY, bearer

pytestmark = pytest.mark.anyio

HttpPoster = POSTERS[0]


@pytest.mark.redis_server
async def test_a_ban_stops_posts_and_edits_and_nothing_else(stack, poster):
    channel, sender = unique("thread"), someone()
    own, reason = fresh_token(sender), 'No "spam",\nplease ✋'
    first = await poster.post(channel, "A", token=own, key="first")
    await ban(stack, sender, {"reason": reason})

    for answer in (
        await poster.post(channel, "B", token=own),
        await poster.edit(channel, first.id, 1, token=own),
    ):
        assert (answer.status, answer.code, answer.detail) == (403, "banned", reason)
    assert (await poster.post(channel, "A", token=own, key="first")).id == first.id
    assert (await poster.post(channel, "C", token=fresh_token(someone()))).type == "ok"
    assert (await stack.post(channel, json="D", params={"sender": sender})).status_code == 201
    assert await stack.stored(channel) == ["A", "C", "D"]
    assert (await stack.history(unique("private"), token=own))["messages"] == []
    assert (await poster.retract(channel, first.id, token=own)).type == "ok"

    for _ in "12":
        await unban(stack, sender)
    assert (await poster.post(channel, "E", token=own)).type == "ok"


async def test_an_open_connection_is_refused_and_reads_on(stack, ws):
    channel, sender = unique("room"), someone()
    async with ws.subscribe(channel, token=fresh_token(sender)) as events:
        await ban(stack, sender)
        assert (await events.command("publish", channel=channel, data="A")).code == "banned"
        await stack.publish(channel, ["B"])
        assert await events.data(1) == ["B"]


async def test_each_of_many_posts_at_once_gets_its_own_verdict(stack):
    channels, senders = [unique("room") for _ in range(3)], [someone() for _ in range(4)]
    await ban(stack, senders[0])
    await ban(stack, senders[1], {"match": channels[1]})
    await lock(stack, channels[2])
    cases = [(channel, sender) for sender in senders for channel in channels] * 3
    posts = [HttpPoster(stack.edge).post(name, sender, token=fresh_token(sender)) for name, sender in cases]
    *answers, _ = await asyncio.gather(*posts, stack.publish(channels[2], ["backend"] * 2))
    codes = [*["banned"] * 3, None, "banned", "locked", *[None, None, "locked"] * 2]
    assert [answer.get("code") for answer in answers] == codes * 3
    stored = [sorted(await stack.stored(channel)) for channel in channels]
    assert stored == [sorted(senders[1:] * 3), sorted(senders[2:] * 3), ["backend"] * 2]


@pytest.mark.redis_server
async def test_match_means_what_it_does_in_a_rule(stack):
    sender, stem = someone(), unique("room")
    names = [stem + end for end in ("", "a", "aa", "a.b", "a-b%d[é]", "aba")]
    for end in ("a", "a*", "*a", "a*a", "a**b*", "*.*", "*%d[é]", "*b*a*a", "*ab*ba"):
        await ban(stack, sender, {"match": stem + end})
        posts = [HttpPoster(stack.edge).post(name, 1, token=fresh_token(sender)) for name in names]
        banned = [answer.get("code") == "banned" for answer in await asyncio.gather(*posts)]
        assert banned == [matches(stem + end, name) for name in names], end


@pytest.mark.parametrize("code", ["banned", "locked"])
async def test_a_post_that_was_at_the_filter_is_not_stored(guarded, site, code):
    channel, sender = unique("filtered"), someone()
    post = asyncio.create_task(
        HttpPoster(guarded.edge).post(channel, {"hold": True}, token=fresh_token(sender))
    )
    await eventually(lambda: site.judged(channel), "the post to reach the filter")
    await (ban(guarded, sender) if code == "banned" else lock(guarded, channel))
    site.gates[channel].set()
    assert (await post).code == code
    assert await guarded.stored(channel) == []


async def test_a_barred_post_costs_no_filter_call_and_no_allowance(guarded, site):
    channel, sender, poster = unique("limited-filtered"), someone(), HttpPoster(guarded.edge)

    async def codes():
        return [(await poster.post(channel, 1, token=fresh_token(sender))).get("code") for _ in range(4)]

    await ban(guarded, sender)
    await lock(guarded, channel)
    assert await codes() == ["banned"] * 4
    await unban(guarded, sender)
    assert await codes() == ["locked"] * 4
    assert site.judged(channel) == []
    await lock(guarded, channel, "DELETE")
    assert await codes() == [None, None, None, "rate_limited"]


async def test_a_lock_stops_clients_and_not_the_backend(stack, poster):
    channel, guests, own = unique("thread"), unique("guest"), fresh_token(someone())

    async def locked():
        return (await stack.writer.request("GET", route("locks", channel=channel))).json()

    first = await poster.post(channel, "A", token=own)
    for name in channel, channel, guests:
        await lock(stack, name)
    assert await locked() == {"channel": channel, "locked": True}
    posts = (
        poster.post(channel, 1, token=own),
        poster.edit(channel, first.id, 1, token=own),
        poster.post(guests, 1),
    )
    assert [(answer.status, answer.code) for answer in await asyncio.gather(*posts)] == [(403, "locked")] * 3
    await stack.edit(channel, first.id, "B")
    await stack.publish(channel, ["C"])
    await lock(stack, channel, "DELETE")
    assert await locked() == {"channel": channel, "locked": False}
    await poster.post(channel, "D", token=own)
    assert await stack.stored(channel) == ["B", "C", "D"]


@pytest.mark.parametrize("name", ["a/b//c/../", "100%41 + ?#&=", 'Zoë "\\" \u2028 😀', "*"])
async def test_any_name_works_in_the_path_and_in_the_query(stack, name):
    sender = f"{someone()}{name}"
    await ban(stack, sender)
    assert (await stack.writer.request("GET", route("bans", sender=sender))).json()["sender"] == sender
    assert (await HttpPoster(stack.edge).post(unique("room"), 1, token=fresh_token(sender))).code == "banned"
    assert (await stack.writer.request("DELETE", route("bans", sender=sender))).status_code == 204
    assert problem(await stack.writer.request("GET", about("bans", sender))) == (404, "not_found")


@pytest.mark.redis_server
async def test_bans_are_read_one_by_one_and_in_pages(stack):
    senders, began = [someone() for _ in range(6)], time.time() * 1000 - 1
    for sender in senders:
        await ban(stack, sender)
    await unban(stack, senders[2])
    body = '\ufeff{"match": "room:*",\r\n "for": "2 H", "reason": "spam"}\r\n'
    assert (await stack.writer.request("PUT", about("bans", senders[0]), content=body)).status_code == 204
    one = (await stack.writer.request("GET", about("bans", senders[0]))).json()
    since = one["since"]
    assert began <= since <= time.time() * 1000
    terms = {"match": "room:*", "reason": "spam", "since": since, "until": since + 7_200_000}
    assert one == {"sender": senders[0], **terms}

    listed, cursor = [], ""
    while cursor is not None:
        page = (await stack.writer.request("GET", route("bans", limit=2, cursor=cursor))).json()
        assert len(page["bans"]) <= 2
        listed, cursor = listed + page["bans"], page["cursor"]
    assert [each["sender"] for each in listed if each["sender"] in senders] == [
        senders[n] for n in (0, 5, 4, 3, 1)
    ]
    assert listed[0] == one
    assert (listed[1]["match"], listed[1]["reason"], listed[1]["until"]) == ("*", None, None)


async def test_a_request_that_is_not_understood_changes_nothing(stack):
    sender = someone()
    path = about("bans", sender)
    for method, target, body, code, cause in [
        ("PUT", path, '{"duration": "1h"}', "bad_request", "duration"),
        ("PUT", path, '{"for": 60}', "bad_parameter", "for is '60'; it must be a time"),
        ("PUT", path, '{"for": "0s"}', "bad_parameter", "above 0"),
        ("PUT", path, '{"match": ""}', "bad_parameter", "match is empty"),
        ("PUT", path, '{"match": "a\\n*"}', "bad_channel", "control"),
        ("PUT", path, f'{{"match": "{"*" * 600}"}}', "bad_channel", "limit"),
        ("PUT", path, f'{{"reason": "{"x" * 1001}"}}', "bad_parameter", "1000"),
        ("PUT", path, "[]", "bad_request", "object"),
        ("PUT", path, "for=1h", "bad_json", "JSON"),
        ("PUT", f"{path}?for=1h", "", "bad_parameter", "for"),
        ("PUT", f"{path}?sender=b", "", "bad_parameter", "2 were"),
        ("PUT", f"{path}%0A", "", "bad_parameter", "control"),
        ("PUT", f"{path}%FF", "", "bad_parameter", "UTF-8"),
        ("PUT", path + "x" * 255, "", "bad_parameter", "255"),
        ("DELETE", "/v1/bans", "", "bad_parameter", "0 were"),
        ("GET", "/v1/bans?sender=", "", "bad_parameter", "empty"),
        ("GET", "/v1/bans?limit=1001", "", "bad_parameter", "1000"),
        ("GET", "/v1/bans?cursor=x", "", "bad_cursor", "cursor"),
        ("PUT", "/v1/locks/room:*", "", "bad_channel", "patterns"),
        ("PUT", "/v1/locks/typo", "", "no_rule", "typo"),
        ("PUT", "/v1/locks/room:1?for=1h", "", "bad_parameter", "for"),
        ("POST", f"/v1/revocations/{sender}?match=a", "", "bad_parameter", "match"),
    ]:
        response = await stack.writer.request(method, target, content=body)
        assert (problem(response)[1], cause in response.json()["detail"]) == (code, True), (target, body)
    assert (await stack.writer.request("GET", path)).status_code == 404


async def test_only_the_api_key_moderates(stack):
    sender = someone()
    asked = [
        (method, f"/v1/{name}/room:{sender}")
        for method in ("PUT", "GET", "DELETE")
        for name in ("bans", "locks")
    ]
    asked += [("POST", about("revocations", sender)), ("DELETE", about("senders", sender))]
    for method, target in [*asked, ("GET", route("messages", sender=sender))]:
        for key, status in (None, 401), (EDGE_KEY, 403):
            response = await stack.writer.request(method, target, authorized=False, headers=bearer(key))
            assert response.status_code == status
        assert (await stack.edge.request(method, target)).status_code == 404
