"""Signals."""

import json

import pytest

from tests.support import Sse, WebSocket, eventually, problem, route, unique
from tests.support.fleeting import CONFIG, heard, signal
from tests.support.moderating import ban, fresh_token, lock, revoke, someone
from tests.support.tokens import EDGE_KEY, bearer, token

pytestmark = pytest.mark.anyio

READER = fresh_token("reader")


@pytest.fixture
def stack(watch, shared_stack, lane):
    return watch(shared_stack(lane=lane, edges=2, config=CONFIG))


async def test_a_signal_reaches_another_edge_and_moves_no_cursor(stack, transport):
    channel, own = unique("typing"), fresh_token("ann", info={"name": "Ann"})
    forged = {"sender": "bob", "info": "1"}
    async with transport.subscribe(channel, token=READER) as events:
        cursor = getattr(events, "cursor", None)
        event = await heard(
            events,
            lambda: signal(stack.edges[1], channel, query=forged, json=["</script>"], headers=bearer(own)),
        )
        assert event == {
            "type": "signal",
            "channel": channel,
            "event": "typing",
            "sender": "ann",
            "info": {"name": "Ann"},
            "data": ["</script>"],
        }
        assert getattr(events, "cursor", None) == cursor
        [id] = await stack.publish(channel, ["A"])
        while (event := await events.next()).type == "signal":
            pass
        assert event.id == id and id.endswith("-1")


async def test_a_signal_comes_once_and_not_to_its_own_connection_or_another_channel(stack, ws):
    channel, other, own = unique("typing"), unique("typing"), fresh_token("ann")
    async with (
        ws.subscribe(channel, token=own) as sender,
        Sse(stack.edge).subscribe(channel, other, token=own) as second_tab,
        ws.subscribe(other, token=own) as outsider,
    ):
        await heard(second_tab, lambda: signal(stack.writer, channel, "ready"))
        assert (await sender.command("signal", channel=channel, event="typing", sender="bob")).type == "ok"
        for name in channel, other:
            await signal(stack.writer, name, "end")

        async def names(events, last):
            found = []
            while (event := await events.next()).event != "end" or event.channel != last:
                found += [(event.event, event.sender, event.data)] if event.event == "typing" else []
            return found

        assert await names(second_tab, channel) == [("typing", "ann", None)]
        assert await names(sender, channel) == await names(outsider, other) == []


async def test_a_repeat_under_one_key_is_not_sent_again_by_any_server(stack, ws):
    channel, key = unique("typing"), {"Idempotency-Key": "1"}
    async with ws.subscribe(channel, token=READER) as events:
        await heard(events, lambda: signal(stack.writer, channel, "ready"))
        for sender in "ann", "bob":
            for edge in stack.edges:
                response = await signal(edge, channel, headers=key | bearer(fresh_token(sender)))
                assert response.status_code == 202
        await lock(stack, channel)
        for name in "typing", "typing", "end":
            assert (await signal(stack.writer, channel, name, headers=key)).status_code == 202
        senders = []
        while (event := await events.next()).event != "end":
            senders += [event.get("sender")] if event.event == "typing" else []
    assert senders == ["ann", "bob", None]
    too_long = {"Idempotency-Key": "k" * 1000}
    assert problem(await signal(stack.writer, channel, headers=too_long)) == (400, "bad_key")


async def test_a_backend_may_send_any_name_on_any_channel(stack, ws, channel):
    async with ws.subscribe(channel) as events:
        query = {"sender": "bot", "info": '{"a":1}'}
        binary = {"Content-Type": "image/png"}
        event = await heard(
            events,
            lambda: signal(stack.writer, channel, "wave", query=query, content=b"\0\n", headers=binary),
        )
    assert (event.event, event.sender, event.info) == ("wave", "bot", {"a": 1})
    assert (event.data, event.encoding) == ("AAo=", "base64")
    assert (await signal(stack.writer, channel, authorized=False)).status_code == 401
    assert (await signal(stack.writer, channel, headers=bearer(EDGE_KEY))).status_code == 403


async def test_what_a_client_needs(stack, ws):
    channel, reads_only = unique("typing"), token(subscribe=["*"])
    cases = [
        (channel, "typing", None, "", "unauthorized"),
        (channel, "typing", reads_only, "", "forbidden"),
        (channel, "other", READER, "", "forbidden"),
        (channel, "", READER, "", "bad_event"),
        (unique("guest"), "typing", None, "", "forbidden"),
        (unique("open"), "typing", READER, "", "forbidden"),
        (channel, "typing", READER, "x" * 4097, "too_large"),
        (channel, "typing", READER, "x" * 4096, None),
    ]
    for name, event, credential, data, code in cases:
        response = await signal(stack.edge, name, event, query={"token": credential}, content=data)
        assert response.json().get("code") == code
        async with ws.open(route("ws", token=credential)) as events:
            assert (await events.command("signal", channel=name, event=event, data=data)).get("code") == code


async def test_bans_locks_and_revocations_bar_an_open_connection(stack, ws):
    channel, locked, sender = unique("typing"), unique("typing"), someone()
    own = fresh_token(sender)
    async with ws.open(route("ws", token=own)) as events:

        async def codes(name):
            response = await signal(stack.edge, name, headers=bearer(own))
            answer = await events.command("signal", channel=name, event="typing")
            return {response.json().get("code"), answer.get("code")}

        assert await codes(channel) == {None}
        await lock(stack, locked)
        assert await codes(locked) == {"locked"}
        await ban(stack, sender)
        assert await codes(channel) == {"banned"}
        await revoke(stack, sender)

        async def is_revoked():
            return await codes(channel) == {"token_revoked"}

        await eventually(is_revoked, "the token to be refused")


async def test_the_rate_is_a_connections_or_else_a_senders(stack, ws):
    channel, own = unique("rated"), fresh_token(someone())
    for _ in "12":
        async with ws.open(route("ws", token=own)) as events:
            answers = [await events.command("signal", channel=channel, event="typing") for _ in "123"]
        assert [each.get("code") for each in answers] == [None, None, "rate_limited"]
    for headers in bearer(own), {}:
        responses = [await signal(edge, channel, headers=headers) for edge in stack.edges * 3]
        assert [each.status_code for each in responses] == [202, 202, 429, 429, 429, 429]
        assert int(responses[-1].headers["retry-after"]) > 1000
    assert problem(responses[-1]) == (429, "rate_limited")


async def test_raw_subscribers_get_json_without_markup_and_nchans_get_nothing(stack):
    channel = unique("rated")
    async with (
        WebSocket(stack.edge).subscribe(channel, format="raw") as raw,
        stack.edge.client() as client,
        client.stream("GET", f"/nchan/{channel}", headers={"Accept": "text/event-stream"}) as nchan,
    ):
        await heard(raw, lambda: signal(stack.writer, channel, json=0))
        await signal(stack.writer, channel, json="<b>")
        while json.loads(frame := await raw.socket.recv()).get("data") != "<b>":
            pass
        assert "<" not in frame
        await stack.publish(channel, ["A"])
        assert await anext(line async for line in nchan.aiter_lines() if "data" in line) == "data: A"
