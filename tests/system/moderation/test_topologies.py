"""Edits, bans, removal and a webhook together, on Cluster and on Sentinel."""

import pytest

from tests.support import RULES, bearer, eventually, problem, route
from tests.support.firehose import Backend, told
from tests.support.moderating import ban, fresh_token, publish_as, refuses, remove, revoke
from tests.support.receivers import HOOK_ENV, Receiver, webhook
from tests.support.topologies import RedisCluster, SentinelGroup

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


@pytest.mark.parametrize("topology", [RedisCluster, SentinelGroup])
async def test_a_thread_is_moderated_in_every_partition(topology, tmp_path, build_stack):
    with topology(tmp_path) as redis, Receiver() as receiver:
        stack = build_stack(redis=redis, config=RULES + webhook("site", receiver.url), env=HOOK_ENV)
        backend, channels = await Backend.from_now(stack.writer), [f"thread:{n}" for n in range(32)]
        for channel, id in zip(channels, await publish_as(stack, "ann", channels), strict=True):
            await stack.edit(channel, id, "new")
        assert sorted(told(await backend.rest())) == ["edited: new"] * 32 + ["new"] * 32

        await ban(stack, "ann")
        token = fresh_token("ann")
        async with stack.edge.client() as client:
            for channel in channels:
                refused = await client.post(route("publish", channel), json=1, headers=bearer(token))
                assert problem(refused)[:2] == (403, "banned")
        await revoke(stack, "ann")
        await eventually(lambda: refuses(stack.edge, token), "the edge to refuse the token")

        assert await remove(stack, "ann") == 32
        counts = await stack.writer.request("GET", "/v1/counts", params={"channel": channels})
        assert counts.json() == {"counts": dict.fromkeys(channels, 0)}
        assert told(await backend.rest()) == ["retracted"] * 32

        def retracted():
            return {event["channel"] for event in receiver.events() if event["type"] == "retracted"}

        await eventually(lambda: retracted() == set(channels), "the webhook to deliver the retractions")
        assert "gap" not in {event["type"] for event in receiver.events()}
