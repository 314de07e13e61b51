"""permessage-deflate, as it is on the wire."""

import json
import random
import time
import zlib

import pytest
from websockets.frames import Opcode

from tests.support import unique
from tests.support.deflating import ANSWER, OFFER, Wire, flagged, packed, prose, unpacked
from tests.support.frames import client_frame

pytestmark = pytest.mark.anyio

NAME = "permessage-deflate"
FRAME_BYTES = 2**20 + 2**16
OFFERS = {
    OFFER: ANSWER,
    NAME: ANSWER,
    ANSWER: ANSWER,
    f"{NAME}; client_max_window_bits=8": ANSWER,
    f"{NAME};server_max_window_bits=15": f"{ANSWER}; server_max_window_bits=15",
    'PerMessage-Deflate \t;  Server_Max_Window_Bits = "10"': f"{ANSWER}; server_max_window_bits=10",
    f"{NAME}; server_max_window_bits=8, {NAME}": f"{ANSWER}; server_max_window_bits=8",
    f"x-webkit-deflate-frame,, {NAME}; unknown, {NAME},": ANSWER,
    f"{NAME}; unknown\r\nSec-WebSocket-Extensions: {NAME}": ANSWER,
    "x-webkit-deflate-frame": None,
    f"{NAME}; unknown=1": None,
    f"{NAME}; client_max_window_bits; client_max_window_bits": None,
    f"{NAME}; server_no_context_takeover=1": None,
    f"{NAME}; server_max_window_bits": None,
    **{f"{NAME}; server_max_window_bits={bits}": None for bits in ("7", "16", "010", "é", "")},
    f"{NAME}; client_max_window_bits=16": None,
    f'{NAME}; "': None,
    f"{NAME}, " * 100: None,
    " ": None,
    None: None,
}
SAFARI = "Mozilla/5.0 (iPhone; CPU iPhone OS {}_{} like Mac OS X) Version/{}.{} Safari/604.1"


def command(**fields):
    return json.dumps(fields).encode()


def data_of(seen):
    return json.loads(seen.payload)["data"]


def test_the_first_valid_offer_is_accepted_and_no_offer_is_refused(stack, channel):
    for offer, answer in OFFERS.items():
        with Wire(stack.edge, channel, offer) as wire:
            assert wire.answer == answer, offer


def test_a_safari_that_would_keep_its_context_is_declined(stack):
    for version, answer in {(15, 0): None, (15, 3): None, (15, 4): ANSWER, (18, 1): ANSWER}.items():
        with Wire(stack.edge, offer=NAME, headers={"User-Agent": SAFARI.format(*version * 2)}) as wire:
            assert wire.answer == answer


async def test_each_subscriber_gets_the_form_that_it_asked_for(stack, channel):
    texts = ["short", prose(600), prose(20_000), prose(20_000), "short again"]
    with (
        Wire(stack.edge, channel) as wide,
        Wire(stack.edge, channel, f"{NAME}; server_max_window_bits=8") as narrow,
        Wire(stack.edge, channel, None) as plain,
    ):
        await stack.publish(channel, texts)
        for text in texts:
            a, b, c = wide.next(), narrow.next(), plain.next()
            assert (a.compressed, b.compressed, c.compressed) == (len(text) > 256, len(text) > 256, False)
            assert a.payload == b.payload == c.wire and data_of(c) == text
            if a.compressed:
                assert unpacked(b.wire, 8) == c.wire
                assert max(len(a.wire), len(b.wire)) <= 0.9 * len(c.wire)


@pytest.mark.parametrize("size", [3000, 300_000])
async def test_raw_bodies_are_compressed_only_where_it_pays(stack, channel, size):
    noise, text = random.Random(1).randbytes(size), prose(size).encode()
    binary = "application/octet-stream"
    with Wire(stack.edge, channel, format="raw") as wire:
        for body, kind in (noise, binary), (text, binary), (text, "text/plain"):
            await stack.post(channel, content=body, headers={"content-type": kind})
            seen = wire.next()
            assert (seen.payload, seen.compressed) == (body, body is text)
            assert seen.opcode == (Opcode.BINARY if kind == binary else Opcode.TEXT)


async def test_a_burst_and_its_replay_keep_their_order_around_large_messages(stack, channel):
    texts = [f"{n} {prose(200_000 if n % 100 == 50 else n % 3 * 400, n)}" for n in range(300)]
    with Wire(stack.edge, channel) as live:
        await stack.publish(channel, texts)
        frames = [live.next() for _ in texts]
    assert list(map(data_of, frames)) == texts
    assert [seen.compressed for seen in frames] == [len(text) > 256 for text in texts]
    for edge in stack.edges:
        with Wire(edge, channel, last=300) as replay:
            assert [replay.next() for _ in texts] == frames


async def test_nothing_overtakes_a_message_that_is_being_compressed(stack, channel):
    await stack.publish(channel, [text := prose(900_000)])
    with Wire(stack.edge) as wire:
        commands = (
            command(op="subscribe", channel=channel, last=1),
            command(op="unsubscribe", channel=channel),
        )
        wire.send(b"".join(client_frame(Opcode.TEXT, each) for each in commands))
        frames = [wire.next() for _ in range(4)]
    assert [json.loads(seen.payload)["type"] for seen in frames] == ["ok", "subscribed", "message", "ok"]
    assert frames[2].compressed and data_of(frames[2]) == text


async def test_a_frames_size_does_not_tell_whether_a_poster_guessed_the_channel(stack):
    channel = unique() + prose(100, 1).replace(" ", "-")
    with Wire(stack.edge, channel) as wire:
        await stack.publish(channel, [prose(600) + channel, prose(600) + channel[::-1]])
        right, wrong = wire.next(), wire.next()
    assert right.compressed and channel.encode() in right.wire
    assert len(wrong.wire) - len(right.wire) < 25  # compressed together, they differ by about 70


def test_commands_may_be_compressed_in_any_valid_way_and_replies_are_not(stack):
    text = command(op="unsubscribe", ref="é" * 40, channel="c" * 200)
    data, ended = packed(text), zlib.compress(text, wbits=-15)
    ping = client_frame(Opcode.PING, b"")
    with Wire(stack.edge) as wire:
        for frames in [
            flagged(data),
            client_frame(Opcode.TEXT, text),
            flagged(packed(text, level=0)),
            flagged(ended),
            flagged(ended + b"\0"),
            flagged(data[:9], fin=False) + ping + client_frame(Opcode.CONT, data[9:]),
            client_frame(Opcode.TEXT, text[:9], fin=False) + client_frame(Opcode.CONT, text[9:]),
        ]:
            wire.send(frames)
            while (reply := wire.next()).opcode == Opcode.PONG:
                pass
            assert not reply.compressed and json.loads(reply.wire)["code"] == "not_subscribed"


async def test_a_bad_compressed_frame_closes_only_its_sender(stack, channel):
    good, bomb = packed(command(op="token", token=prose(500))), packed(b" " * (FRAME_BYTES + 1))
    state = zlib.compressobj(wbits=-15, zdict=prose(500).encode())
    with_context = state.compress(prose(500).encode()) + state.flush()
    cases = {
        "bomb": (flagged(bomb), 1009),
        "bomb in fragments": (flagged(bomb[:500], fin=False) + client_frame(Opcode.CONT, bomb[500:]), 1009),
        "garbage": (flagged(b"\xff" * 20), 1007),
        "cut short": (flagged(good[:-20]), 1007),
        "more after the end": (flagged(zlib.compress(b"{}", wbits=-15) + b"more"), 1007),
        "context takeover": (flagged(with_context), 1007),
        "not UTF-8": (flagged(packed(b"\xff")), 1007),
        "ping": (flagged(b"", Opcode.PING), 1002),
        "close": (flagged(b"", Opcode.CLOSE), 1002),
        "continuation": (flagged(good[:5], fin=False) + flagged(good[5:], Opcode.CONT), 1002),
        "RSV2": (flagged(good, bits=0x60), 1002),
        "not negotiated": (flagged(good), 1002),
    }
    with Wire(stack.edge, channel) as bystander:
        for name, (frames, code) in cases.items():
            with Wire(stack.edge, offer=None if name == "not negotiated" else OFFER) as offender:
                offender.send(frames)
                assert offender.close_code() == code, name
        await stack.publish(channel, ["fine"])
        assert data_of(bystander.next()) == "fine"


def test_large_commands_are_inflated_no_faster_than_the_rate_and_none_is_refused(stack):
    frames = [flagged(packed(command(op="dance", ref=ref).ljust(FRAME_BYTES))) for ref in range(5)]
    with Wire(stack.edge) as wire:
        began = time.monotonic()
        wire.send(b"".join(frames))
        replies = [json.loads(wire.next().wire) for _ in frames]
        assert time.monotonic() - began > 4 * FRAME_BYTES / (500 * 16 * 1024)
        assert [(each["ref"], each["code"]) for each in replies] == [(ref, "bad_command") for ref in range(5)]
        wire.send(client_frame(Opcode.PING, b"still read?"))
        assert wire.next().wire == b"still read?"
