"""What a reload does to the clients that are connected."""

import asyncio
import json
from contextlib import AsyncExitStack, contextmanager

import pytest
import websockets

from tests.support import PATIENCE, Ended, Sse, WebSocket, bearer, route, token, unique
from tests.support.every_transport import TRANSPORTS
from tests.support.guards import Key, key_set
from tests.support.receivers import Receiver
from tests.support.scraping import reaches
from tests.support.tokens import TOKEN_SECRET

from .conftest import OPEN

pytestmark = pytest.mark.anyio

NEW_SECRET = "another-token-secret-of-32-bytes-or-more"


def rule(match, *lines, subscribe="anyone"):
    return "\n".join(["[[channels]]", f'match = "{match}"', f'subscribe = "{subscribe}"', *lines, ""])


@contextmanager
def _reading(events):
    """A poller is connected only while it reads."""
    task = asyncio.create_task(events.next())
    try:
        yield task
    finally:
        task.cancel()


async def test_what_the_new_rules_forbid_ends_on_every_transport_and_the_rest_goes_on(live):
    await live.reload(OPEN)
    kept, private, gone = unique("kept"), unique("private"), unique("gone")
    cases = [
        (kept, None, None),
        (private, token(subscribe=[private]), None),
        (private, None, "unauthorized"),
        (private, token(subscribe=["other"]), "forbidden"),
        (gone, None, "no_rule"),
    ]
    async with AsyncExitStack() as opened:
        clients = [
            (await opened.enter_async_context(kind(live.edge).subscribe(name, headers=bearer(key))), code)
            for kind in TRANSPORTS
            for name, key, code in cases
        ]
        reading = [opened.enter_context(_reading(events)) for events, _ in clients]
        await reaches(live.edge, len(clients), "connections")
        await live.reload(rule("kept:*") + rule("private:*", subscribe="token"))
        for channel in kept, private:
            await live.publish(channel, ["after"])
        for (_, code), first in zip(clients, reading, strict=True):
            event = await first
            assert (event.type, event.get("code")) == ("unsubscribed" if code else "message", code)


async def test_a_websocket_keeps_its_other_channels_and_may_subscribe_again_with_a_token(live):
    await live.reload(OPEN)
    kept, private = unique("kept"), unique("private")
    async with WebSocket(live.edge).subscribe(kept, private) as events:
        await live.reload(rule("private:*", subscribe="token") + OPEN)
        assert (await events.next()).type == "unsubscribed"
        await live.publish(private, ["secret"])
        await live.publish(kept, ["public"])
        assert await events.data(1) == ["public"]
        await events.command("token", token=token(subscribe=[private]))
        assert (
            await events.command("subscribe", channel=private, after=events.subscribed[private].id)
        ).type == "ok"
        assert (await events.take(2))[1].data == "secret"


async def test_rotating_a_secret_drops_nobody_until_the_old_one_is_removed(live):
    await live.reload(rule("private:*", subscribe="token") + OPEN, TOKEN_SECRET=TOKEN_SECRET)
    channel, public, ws = unique("private"), unique(), WebSocket(live.edge)
    old, new = (token(subscribe=["*"], key=key) for key in (TOKEN_SECRET, NEW_SECRET))
    async with ws.subscribe(channel, public, token=old) as stale, ws.subscribe(channel, token=old) as renewed:
        await live.reload(TOKEN_SECRET=f"{NEW_SECRET}\n{TOKEN_SECRET}\n")
        await live.publish(channel, [1])
        assert await stale.data(1) == await renewed.data(1) == [1]
        assert (await renewed.command("token", token=new)).type == "ok"
        await live.reload(TOKEN_SECRET=NEW_SECRET)
        await live.publish(channel, [2])
        await live.publish(public, [3])
        assert await renewed.data(1) == [2]
        ended, message = await stale.take(2)
        assert (ended.type, ended.code, message.data) == ("unsubscribed", "unauthorized", 3)
        assert "withdrawn" in (await stale.command("subscribe", channel=channel)).detail
    await live.reload(TOKEN_SECRET=TOKEN_SECRET)


async def test_a_post_that_waits_behind_another_is_refused_once_its_secret_is_withdrawn(live):
    channel = unique()
    with Receiver() as judge:
        judge.open.clear()
        filtered = 'publish = "token"', f'filter_url = "{judge.url}"', 'filter_timeout = "30s"'
        await live.reload(rule("*", *filtered), TOKEN_SECRET=f"{TOKEN_SECRET},{NEW_SECRET}")
        signed = token(publish=["*"], key=NEW_SECRET)
        async with websockets.connect(f"{live.edge.ws_url}/v1/ws?token={signed}", proxy=None) as socket:
            for ref in 1, 2:
                await socket.send(json.dumps({"op": "publish", "ref": ref, "channel": channel, "data": ref}))
            await (await socket.ping())  # so the edge has taken both
            await judge.next_call(0)
            await live.reload(TOKEN_SECRET=TOKEN_SECRET)
            judge.open.set()
            answers = [json.loads(await asyncio.wait_for(socket.recv(), PATIENCE)) for _ in range(2)]
    assert [each.get("code") for each in answers] == [None, "unauthorized"]
    assert await live.stored(channel) == [1]


async def test_a_key_that_leaves_a_jwks_file_takes_only_its_own_subscriptions(build_stack, tmp_path):
    old, new, file = Key("ES256", "old"), Key("ES256", "new"), tmp_path / "jwks.json"
    file.write_text(json.dumps(key_set(old, new)))
    stack, channel = build_stack(edge_flags=["--jwks", file]), unique("private")
    first, second = (Sse(stack.edge).subscribe(channel, token=k.token(subscribe=["*"])) for k in (old, new))
    async with first as lost, second as kept:
        file.write_text(json.dumps(key_set(new)))
        assert (await lost.next()).code == "unauthorized"
        await stack.publish(channel, [1])
        assert await kept.data(1) == [1]


async def test_presence_and_signals_follow_the_new_rule(live):
    await live.reload(OPEN)
    channel = unique()
    async with WebSocket(live.edge).subscribe(channel, token=token(subscribe=["*"], publish=["*"])) as events:
        await live.reload(rule("*", 'presence = "members"', 'signals = ["typing"]', 'publish = "token"'))
        assert (await events.next()).members == [{"sender": "u1"}]
        async with Sse(live.edge).subscribe(channel) as other:
            assert (await events.command("signal", channel=channel, event="typing")).type == "ok"
            while (event := await other.next()).type == "presence":
                pass
            assert event.type == "signal"
        await live.reload(rule("*", 'presence = "count"'))
        while {"members", "joined", "left"} & (await events.next()).keys():
            pass
        await live.reload(OPEN)
        await reaches(live.edge, 0, "presence_subscribers")
        assert (await events.command("signal", channel=channel, event="typing")).code == "forbidden"


async def test_a_followed_channel_takes_its_new_retention_and_mode_and_an_undo_brings_all_back(live):
    await live.reload(OPEN)
    channel, sse = unique(), Sse(live.edge)
    async with sse.subscribe(channel) as events:
        await live.publish(channel, range(5))
        await events.take(5)
        assert len((await live.history(channel))["messages"]) == 5
        await live.reload(rule("*", "keep_messages = 2"))
        async with sse.subscribe(channel, last=5) as late:
            assert await late.data(2) == [3, 4]
        assert len((await live.history(channel))["messages"]) == 2
        await live.reload(rule("*", 'mode = "latest"'))
        await live.publish(channel, [5])
        assert await events.data(1) == [5]
        await live.reload(OPEN)
        await live.publish(channel, [6, 7])
        assert await events.data(2) == [6, 7]
    assert await live.stored(channel) == list(range(8))


async def test_limits_apply_to_open_connections_and_close_none(live):
    await live.reload(OPEN)
    channel = unique()
    async with WebSocket(live.edge).subscribe(channel) as events:
        await live.reload(f"[limits]\nconnections = 1\nurl_bytes = 200\nframe_bytes = 300\n{OPEN}")
        assert (await live.edge.request("GET", route("poll", channel))).status_code == 503
        assert (await live.edge.request("GET", route("history", "x" * 200))).status_code == 414
        await live.publish(channel, [1])
        assert await events.data(1) == [1]
        with pytest.raises(Ended) as ended:
            await events.command("token", token="x" * 400)
        assert ended.value.code == 1009
