"""A webhook's cursor, when an operator moves it, and when a writer or Redis fails."""

import pytest

from tests.support import EDGE_KEY, RULES, bearer, eventually, problem
from tests.support.acl import PASSWORD, SETUSER, as_user
from tests.support.receivers import caught_up, move, state, state_when
from tests.support.scraping import metered, reaches
from tests.support.topologies import RedisCluster

pytestmark = pytest.mark.anyio

RECORD = "tailrace:{0}:w:site"


def null_gaps(receiver):
    return [each for each in receiver.events() if each["type"] == "gap" and each["channel"] is None]


async def test_an_operator_skips_and_rewinds(hooked, receiver):
    stack = hooked(writers=2)
    one, other = stack.writers
    await stack.publish("thread:a", ["first"])
    after_first = (await caught_up(one))["cursor"]
    receiver.reply = (500, b"")
    await stack.publish("thread:a", ["poison"])
    failing = await state_when(other, lambda found: found["last_error"], "an error")
    assert (await one.request("GET", "/v1/webhooks")).json()["webhooks"][0]["cursor"] == after_first
    await stack.publish("thread:a", ["next"])
    await move(other, failing["skip_to"])
    await eventually(lambda: b"next" in receiver.calls[-1].body, "the next request")
    await move(one, "now")
    await stack.publish("thread:a", ["last"])
    await eventually(lambda: b"last" in receiver.calls[-1].body, "the last request")
    receiver.reply = (204, b"")
    await caught_up(one)
    assert receiver.data() == ["first", "last"]

    await move(other, after_first)
    await caught_up(one)
    assert receiver.data()[2:] == ["poison", "next", "last"]
    for _ in range(2):  # the same body twice, which the receiver must not take for a retry
        await move(one, "0")
        await caught_up(one)
    assert receiver.data()[5:] == ["first", "poison", "next", "last"] * 2


async def test_a_bad_request_moves_nothing(hooked, lane):
    writer = hooked(lane=lane).writer
    before = await state(writer)
    for body, wanted in [
        (b'{"cursor": "nonsense"}', (400, "bad_cursor")),
        (b'{"cursor": " "}', (400, "bad_cursor")),
        (b'{"cursor": null}', (400, "bad_request")),
        (b"{}", (400, "bad_request")),
        (b"", (400, "bad_json")),
    ]:
        assert problem(await writer.request("PUT", "/v1/webhooks/site", content=body)) == wanted
    for path in "/v1/webhooks/other", "/v1/webhooks":
        assert problem(await writer.request("PUT", path, json={"cursor": "0"})) == (404, "not_found")
    for method in "GET", "PUT":
        anonymous = await writer.request(method, "/v1/webhooks/site", authorized=False)
        assert problem(anonymous) == (401, "unauthorized")
        assert (
            await writer.request(method, "/v1/webhooks/site", headers=bearer(EDGE_KEY))
        ).status_code == 403
    assert await state(writer) == before
    await move(writer, before["cursor"])


@pytest.mark.slow
async def test_a_writer_with_other_rules_takes_over_and_the_paused_one_undoes_nothing(hooked, receiver):
    stack = hooked()
    receiver.open.clear()
    await stack.publish("thread:a", [1])
    first = await receiver.next_call(after=0)
    await stack.publish("thread:a", [2])
    other = stack.config_path.read_text().replace("keep_messages = 3", "keep_messages = 4")
    old, new = stack.writer, metered(stack.add_writer, *stack.other_config(other))
    with old.paused():
        await reaches(new, lambda lag: lag > 0, "webhook_lag_seconds", webhook="site")
        receiver.open.set()  # its 204 waits in the paused writer's socket
        second = await receiver.next_call(after=1)
        assert (second.headers["webhook-id"], second.body) == (first.headers["webhook-id"], first.body)
        await caught_up(new)
        assert receiver.data() == [1, 2]
        receiver.reply = (500, b"")
        await move(new, "0")
        moved = (await state(new))["cursor"]
    failures = len(receiver.calls)
    await receiver.next_call(after=failures + 1)
    assert (await state(old))["cursor"] == moved
    assert len({call.headers["webhook-id"] for call in receiver.calls[failures:]}) == 1


@pytest.mark.redis_server
async def test_a_stopping_writer_hands_over_within_the_documented_acl(hooked, receiver):
    stack = hooked(writers=0)
    stack.redis.call(*SETUSER)
    stack.redis.url, login = as_user(stack.redis.url), {"TAILRACE_REDIS_PASSWORD": PASSWORD}
    old = stack.add_writer(env=login)
    await stack.publish("thread:a", [1])
    await caught_up(old)
    assert old.terminate() == 0
    assert stack.redis.call("HGET", RECORD, "holder") is None
    stack.writers.clear()
    stack.add_writer(*stack.other_config(RULES), env=login)  # without the webhook
    await stack.publish("thread:a", [2])
    await caught_up(stack.add_writer(env=login))
    assert [each["data"] for call in receiver.calls for each in call.json()["events"]] == [1, 2]


@pytest.mark.redis_server
async def test_after_a_flush_the_receiver_is_told_even_if_a_new_writer_comes_first(hooked, receiver):
    stack = hooked()
    receiver.reply = (500, b"")
    await stack.publish("thread:a", ["lost"])
    await receiver.next_call(after=0)
    with stack.writer.paused():
        stack.redis.call("FLUSHALL")
        stack.add_writer()
    await eventually(lambda: b'"gap"' in receiver.calls[-1].body, "a gap")
    receiver.reply = (204, b"")
    await stack.publish("thread:a", ["afterwards"])
    await receiver.hears("afterwards")
    await caught_up(stack.writer)
    *gaps, _ = receiver.events()
    assert gaps and gaps == null_gaps(receiver)

    stack.redis.call("FLUSHALL")
    await eventually(lambda: len(null_gaps(receiver)) > len(gaps), "a gap with nothing after it")


async def test_a_lost_cursor_alone_costs_nothing(hooked, receiver):
    stack = hooked()
    receiver.reply = (500, b"")
    await stack.publish("thread:a", [1])
    await state_when(stack.writer, lambda found: found["last_error"], "an error")
    stack.redis.call("DEL", RECORD)
    await stack.publish("thread:a", [2])
    receiver.reply = (204, b"")
    await receiver.hears(2)
    assert [each.get("data") for each in receiver.events()] == [1, 2]


async def test_a_redis_that_goes_back_in_time_is_a_gap_and_one_that_loses_nothing_is_not(hooked, receiver):
    stack = hooked()
    await stack.publish("thread:a", ["kept"])
    await caught_up(stack.writer)
    stack.redis.call("SAVE")
    stack.redis.restart()
    await stack.publish("thread:a", ["delivered, then lost"])
    await caught_up(stack.writer)
    assert [each.get("data") for each in receiver.events()] == ["kept", "delivered, then lost"]
    stack.redis.restart()  # from the same snapshot, whose cursor and firehose agree with each other
    await eventually(lambda: null_gaps(receiver), "a gap")
    await stack.publish("thread:a", ["afterwards"])
    await receiver.hears("afterwards")


@pytest.mark.slow
async def test_on_a_cluster_each_channel_comes_in_order_through_a_failover(hooked, receiver, tmp_path):
    channels = [f"thread:{number}" for number in range(12)]
    with RedisCluster(tmp_path) as cluster:
        stack = hooked(redis=cluster, flags=["--blobs", tmp_path / "blobs"])
        receiver.reply = (500, b"")
        for channel in channels:
            await stack.publish(channel, [1, "large" * 100_000, 2])
        await receiver.next_call(after=0)
        cluster.wait_settled()
        cluster.failover(0, kill=False)
        receiver.reply = (204, b"")
        await eventually(lambda: receiver.data().count(2) >= len(channels), "every channel's last message")
    heard = [(each["channel"], each["data"]) for each in receiver.events()]
    for channel in channels:
        assert [data for name, data in heard if name == channel] == [1, "large" * 100_000, 2]
