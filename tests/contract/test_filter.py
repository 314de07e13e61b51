"""The filter judges what clients post. Here it answers as each post's data tells it to."""

import asyncio
import gzip
import json

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support import POSTERS, HttpPoster, Site, WebSocket, eventually, route, token, unique
from tests.support.guards import HOOK_SECRET

pytestmark = pytest.mark.anyio

NONSENSE = [
    {"status": 500},
    {"status": 408},
    {"status": 429, "body": {"detail": "slow down"}},
    {"status": 201},
    {"status": 307, "headers": {"Location": "/elsewhere"}},
    {"status": 200, "body": "<html>"},
    {"status": 200, "body": {"ok": True}},
    {"status": None},
]


@pytest.fixture
def poster(guarded, poster_class):
    return poster_class(guarded.edge)


async def test_the_filter_is_told_everything_in_a_signed_request(guarded, site, poster):
    channel, data = unique("filtered"), {"text": "hi 🌊", "n": 2**70}
    ann = token(sub="ann", publish=[channel])
    assert (await poster.post(channel, data, token=ann, event="comment", key="k")).type == "ok"
    assert await guarded.stored(channel) == [data]

    (call,) = site.judged(channel)
    told = {"channel": channel, "sender": "ann", "address": "127.0.0.1", "event": "comment", "key": "k"}
    assert Webhook(HOOK_SECRET).verify(call.body, call.headers).items() >= (told | {"data": data}).items()
    assert call.headers["content-type"] == "application/json"
    assert "authorization" not in call.headers
    with pytest.raises(WebhookVerificationError):
        Webhook(HOOK_SECRET).verify(call.body.replace(b"ann", b"bob"), call.headers)


async def test_a_refusal_reaches_the_poster_and_the_post_reaches_nobody(guarded, poster):
    channel = unique("filtered")
    async with WebSocket(guarded.edges[1]).subscribe(channel) as events:
        for status in (400, 403, 422):
            reply = await poster.post(channel, {"status": status, "body": {"detail": "No links, <Zoë>"}})
            assert (reply.status, reply.code, reply.detail) == (422, "rejected", "No links, <Zoë>")
        for body in ("", "<html>", {"detail": 7}):
            reply = await poster.post(channel, {"status": 403, "body": body})
            assert (reply.code, type(reply.detail)) == ("rejected", str)
        await poster.post(channel, "fine")
        assert await events.data(1) == ["fine"]
    assert await guarded.stored(channel) == ["fine"]


async def test_the_filter_may_replace_the_data_and_a_retry_is_still_a_repeat(guarded, site, poster):
    channel = unique("filtered")
    post = {"status": 200, "body": {"data": {"text": "****", "n": 2**70}, "sender": "admin"}}
    first, again = [await poster.post(channel, post, key="k") for _ in range(2)]
    assert first.id == again.id
    assert len(site.judged(channel)) == 1
    await poster.post(channel, {"status": 200, "body": {"data": None}})
    messages = (await guarded.history(channel))["messages"]
    assert [(m["data"], m.get("sender")) for m in messages] == [(post["body"]["data"], None), (None, None)]


async def test_any_other_answer_is_a_retryable_error_unless_the_rule_lets_posts_through(
    guarded, site, poster
):
    strict, lenient = unique("filtered"), unique("lenient")
    for post in NONSENSE:
        reply = await poster.post(strict, post)
        assert (reply.status, reply.retry_after > 0) == (503, True), post
        assert site.url not in reply.detail
        assert (await poster.post(lenient, post)).type == "ok", post
    assert (await poster.post(lenient, {"status": 403})).code == "rejected"
    assert (await guarded.stored(strict), await guarded.stored(lenient)) == ([], NONSENSE)
    assert not any(call.path == "/elsewhere" for call in site.calls)


async def test_an_absent_filter(poster):
    assert (await poster.post(unique("absent"), 1)).status == 503
    assert (await poster.post(unique("absent-lenient"), 1)).type == "ok"


async def test_a_filter_that_does_not_answer_in_time(guarded, site):
    strict, lenient = unique("hasty"), unique("lenient")
    posts = [kind(guarded.edge).post(c, {"hold": True}) for c in (strict, lenient) for kind in POSTERS]
    assert [reply.get("status", "ok") for reply in await asyncio.gather(*posts)] == [503, 503, "ok", "ok"]
    for channel in (strict, lenient):
        site.gates[channel].set()
    assert (await guarded.stored(strict), len(await guarded.stored(lenient))) == ([], 2)


async def test_a_slow_filter_holds_up_only_its_posters_later_posts(guarded, site, poster):
    channel = unique("filtered")
    async with WebSocket(guarded.edge).subscribe(channel) as events:
        for ref, data in enumerate([{"hold": True}, "behind it"]):
            await events.socket.send(
                json.dumps({"op": "publish", "ref": ref, "channel": channel, "data": data})
            )
        await eventually(lambda: site.judged(channel), "the filter to be asked")
        await guarded.publish(channel, ["backend"])
        await poster.post(channel, "somebody else")
        assert await events.data(2) == ["backend", "somebody else"]
        site.gates[channel].set()
        assert [await events.reply() for _ in range(2)][1].ref == 1
        assert await events.data(2) == [{"hold": True}, "behind it"]


async def test_a_backend_is_not_filtered(guarded, site):
    channel = unique("filtered")
    await guarded.publish(channel, [{"status": 403}])
    assert (await guarded.post(channel, json={"status": 403})).status_code == 201
    assert site.judged(channel) == []


async def test_text_is_judged_as_subscribers_would_see_it(guarded, site):
    channel, headers = unique("filtered"), {"Content-Type": "text/plain"}
    await guarded.edge.request("POST", route("publish", channel), content='say "hi"', headers=headers)
    assert (
        [call.json()["data"] for call in site.judged(channel)]
        == await guarded.stored(channel)
        == ['say "hi"']
    )


async def test_a_retried_post_keeps_its_webhook_id_and_no_other_post_has_it(guarded, site, poster_class):
    channel, other, failing = unique("filtered"), unique("filtered"), {"status": 429}
    first, second = [poster_class(edge) for edge in guarded.edges[:2]]
    for poster in (first, second):
        assert (await poster.post(channel, failing, key="k")).status == 503
    await first.post(channel, failing, key="other")
    await first.post(channel, failing | {"more": 1}, key="k")
    await first.post(channel, failing, key="k", event="named")
    await first.post(channel, failing, key="k", token=token(sub="ann"))
    await first.post(other, failing, key="k")
    for _ in range(2):
        await first.post(channel, failing)
    ids = [call.headers["webhook-id"] for call in site.judged(channel) + site.judged(other)]
    assert ids[0] == ids[1]
    assert len(set(ids[1:])) == 8


async def test_a_refusal_with_no_detail_is_logged_and_answers_may_be_packed(build_stack):
    def packed(status, value):
        return status, gzip.compress(json.dumps(value).encode()), {"Content-Encoding": "gzip"}

    answers = {"spam": packed(403, {"detail": "no spam"}), "rude": packed(200, {"data": "****"})}
    with Site(lambda call: answers.get(call.json()["data"], (404, b"<html>secret page"))) as site:
        stack = build_stack(
            config=f'[[channels]]\nmatch = "c"\npublish = "anyone"\nfilter_url = "{site.url}"'
        )
        poster = HttpPoster(stack.edge)
        assert (await poster.post("c", "spam")).detail == "no spam"
        await poster.post("c", "rude")
        assert await stack.stored("c") == ["****"]
        assert "no JSON detail" not in stack.writer.log
        assert (await poster.post("c", "lost")).code == "rejected"
    (warning,) = [record for record in stack.writer.records() if "no JSON detail" in record["event"]]
    assert "404" in warning["event"] and warning["rule"] == "c"
    assert "secret page" not in stack.writer.log
