"""Revoking a sender's tokens."""

import asyncio
import time
from contextlib import AsyncExitStack

import pytest

from tests.support import POSTERS, TRANSPORTS, Ended, WebSocket, eventually, problem, route, unique
from tests.support.moderating import fresh_token, reads, refuses, revoke, someone

pytestmark = pytest.mark.anyio


def revoked(channel):
    return {"type": "unsubscribed", "channel": channel, "code": "token_revoked"}


async def test_subscriptions_that_needed_the_token_end_on_every_transport_and_edge(stack):
    private, public, sender = unique("room"), unique(), someone()
    old, others = fresh_token(sender), fresh_token(someone())
    transports = [kind(edge) for kind in TRANSPORTS for edge in stack.edges]
    async with AsyncExitStack() as held:

        async def subscribed(*channels, token):
            return [
                await held.enter_async_context(each.subscribe(*channels, token=token)) for each in transports
            ]

        alone, mixed = await subscribed(private, token=old), await subscribed(private, public, token=old)
        bystanders = await subscribed(private, token=others)
        waiting = [asyncio.create_task(events.next()) for events in alone + mixed]

        async def all_are_there():
            return (await stack.info(private))["subscribers"] == 3 * len(transports) - len(stack.edges)

        await eventually(all_are_there, "the polls to wait")
        await revoke(stack, sender)
        assert await asyncio.gather(*waiting) == [revoked(private)] * len(waiting)
        await stack.publish(private, ["private"])
        await stack.publish(public, ["public"])
        assert [await events.data(1) for events in bystanders] == [["private"]] * len(transports)
        assert [await events.data(1) for events in mixed] == [["public"]] * len(transports)
        for transport, events in zip(transports, alone, strict=True):
            if not isinstance(transport, WebSocket):
                with pytest.raises(Ended):
                    await events.next()
            assert problem(await transport.refusal(transport.target(private, token=old))) == (
                401,
                "token_revoked",
            )


@pytest.mark.redis_server
async def test_a_token_is_refused_by_its_iat_for_every_use(stack):
    channel, sender, edge = unique("thread"), someone(), stack.edge
    old = fresh_token(sender)
    first = await POSTERS[0](edge).post(channel, "A", token=old)
    async with WebSocket(edge).open(route("ws", token=old)) as socket:
        await revoke(stack, sender)
        new = fresh_token(sender)
        await eventually(lambda: refuses(edge, old), "the edge to hear")
        assert await reads(edge, new) is True
        for iat in None, "today", time.time() * 1000, -1:
            assert await refuses(edge, fresh_token(sender, iat=iat))
            assert await reads(edge, fresh_token(someone(), iat=iat)) is True

        poster, private = POSTERS[0](edge), unique("room")
        answers = [
            await poster.post(channel, "B", token=old),
            await poster.post(unique("guest"), "B", token=old),
            await poster.edit(channel, first.id, "B", token=old),
            await poster.retract(channel, first.id, token=old),
            await socket.command("subscribe", channel=private),
            await socket.command("publish", channel=channel, data="B"),
            await socket.command("edit", channel=channel, target=first.id, data="B"),
            await socket.command("retract", channel=channel, target=first.id),
            await socket.command("token", token=old),
            (await edge.request("GET", route("counts", channel=private, token=old))).json(),
            (await WebSocket(edge).refusal(route("ws", token=old))).problem,
        ]
        assert [(each["status"], each["code"]) for each in answers] == [(401, "token_revoked")] * len(answers)
        assert await stack.stored(channel) == ["A"]

        assert (await socket.command("token", token=new)).type == "ok"
        assert (await socket.command("subscribe", channel=private)).type == "ok"
        await socket.expect_subscribed([private])
        await revoke(stack, sender)
        assert await socket.next() == revoked(private)


async def test_a_connection_is_found_under_its_present_sender_only(stack, ws):
    channel, first, second = unique("room"), someone(), someone()
    old = fresh_token(first)
    async with ws.subscribe(channel, token=old) as events:
        await events.command("token", token=fresh_token(second))
        await revoke(stack, first)
        await eventually(lambda: refuses(stack.edge, old), "the edge to hear")
        await stack.publish(channel, ["A"])
        assert await events.data(1) == ["A"]
        await revoke(stack, second)
        assert await events.next() == revoked(channel)


async def test_posts_that_wait_on_a_connection_are_dropped(guarded, site):
    channel, sender = unique("filtered"), someone()
    old = fresh_token(sender)
    async with WebSocket(guarded.edge).open(route("ws", token=old)) as socket:
        for data in '{"hold": true}', '"behind it"':
            await socket.socket.send(f'{{"op": "publish", "channel": "{channel}", "data": {data}}}')
        assert (await socket.command("subscribe", channel=unique())).type == "ok"
        await revoke(guarded, sender)
        await eventually(lambda: refuses(guarded.edge, old), "the edge to hear")
        site.gates[channel].set()
        assert [(await socket.reply()).get("code") for _ in "12"] == [None, "token_revoked"]
    assert await guarded.stored(channel) == [{"hold": True}]
