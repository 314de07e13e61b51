"""After a move, a client cannot tell the new Redis from the old."""

import json
import os

import pytest

from tests.support import Sse, WebSocket, eventually, unique

from .comparing import assert_alike, key, records

pytestmark = pytest.mark.anyio

JSON, TEXT, BINARY = (
    {"Content-Type": kind} for kind in ("application/json", "text/plain", "application/octet-stream")
)


@pytest.mark.redis_server
async def test_bodies_and_labels_survive_byte_for_byte(old, new, mover):
    channel = unique() + "/é }:h: \u2028"
    for headers, body in [
        (JSON, b'{"n": 123456789012345678901234567890.10e400}'),
        (JSON, '{\r\n "a": "\u2028\x85"\n}'.encode()),
        (JSON, b'"a string"'),
        (JSON, b"null"),
        (TEXT, "\x00\x1b[2J\r\n\u2028 \ufeff😀\\ud800 ".encode()),
        (TEXT, b""),
        (BINARY, bytes(range(256))),
    ]:
        response = await old.post(
            channel, content=body, headers=headers, params={"event": 'a"b', "sender": "é"}
        )
        assert response.status_code == 201
    item = {"channel": channel, "data": 1, "info": {"id": 2**80}}
    await old.writer.request("POST", "/v1/publish", json=[item])
    mover.move(old, new, channel)
    assert len(records(new, channel)) == 8
    assert records(new, channel) == records(old, channel)


async def test_every_cursor_reads_as_before(old, new, mover):
    stem = unique("")
    trimmed, retracted, erased, gone = (
        f"{kind}{stem}:{n}" for n, kind in enumerate(["keep3", "keep3", "open", "brief"])
    )
    ids = {}
    for channel in trimmed, retracted, erased, gone:
        empty = (await old.history(channel))["cursor"]
        ids[channel] = [empty, *await old.publish(channel, range(3))]
    ids[trimmed] += await old.publish(trimmed, range(4))
    await old.retract(retracted, ids[retracted][2])
    ids[retracted] += await old.publish(retracted, range(2))
    await old.erase(erased)
    ids[erased] += await old.publish(erased, ["afterwards"])
    await eventually(lambda: not old.redis.call("KEYS", f"*:s:{gone}"), "the messages to expire")

    assert "4 channels" in mover.move(old, new, f"*{stem}:*")
    for channel, cursors in ids.items():
        await assert_alike(old, new, channel, cursors)
    assert "gap" not in await new.history(gone, after=ids[gone][-1])
    assert "gap" not in await new.history(retracted, after=ids[retracted][1])
    assert (await new.history(trimmed, after=ids[trimmed][1]))["gap"]["missed"] == 3
    assert new.redis.call("PTTL", key(new, "h", gone)) > 24 * 3600 * 1000
    assert (await new.publish(gone, [1]))[0].endswith("-4")


@pytest.mark.redis_server
async def test_a_second_pass_brings_what_happened_since_to_live_subscribers(old, new, mover, channel):
    ids = await old.publish(channel, range(3))
    early = mover.export(old, "--channel", channel)
    mover.import_(new, early)
    await old.retract(channel, ids[1])
    ids += await old.publish(channel, ["late"])
    async with WebSocket(new.edge).subscribe(channel, after=ids[2]) as events:
        assert "2 new entries" in mover.move(old, new, channel)
        retraction, message = await events.take(2)
        assert (retraction.target, message.id) == (ids[1], ids[3])
        said = mover.import_(new, early)
        assert "0 new entries" in said and "1 message that this Redis has since retracted" in said
        assert await new.stored(channel) == [0, 2, "late"]
        await old.erase(channel)
        mover.move(old, new, channel)
        assert (await events.next()).type == "deleted"
    await assert_alike(old, new, channel, ids)


@pytest.mark.slow
async def test_a_second_pass_after_trimming_shows_the_gap_and_drops_what_was_trimmed(old, new, mover):
    channel = unique("keep3")
    ids = await old.publish(channel, range(3))
    mover.move(old, new, channel)
    ids += await old.publish(channel, range(3, 10))
    mover.move(old, new, channel)
    await assert_alike(old, new, channel, ids)
    assert await new.stored(channel) == [7, 8, 9]


@pytest.mark.redis_server
async def test_diverged_channels_are_named_and_untouched_while_others_are_imported(old, new, mover):
    stem = unique("")
    forked, hidden, foreign, ahead, fine = (
        f"{kind}{stem}:{n}" for n, kind in enumerate(["open", "keep3", "open", "open", "open"])
    )
    for channel in forked, hidden, ahead:
        await old.publish(channel, ["both"])
    mover.move(old, new, f"*{stem}:*")
    await old.publish(foreign, range(2500))
    for channel in forked, hidden, foreign, ahead:
        await new.publish(channel, ["new"])
    for channel in forked, hidden, fine:
        await old.publish(channel, range(6))
    before = {channel: records(new, channel) for channel in (forked, hidden, foreign, ahead)}

    said = mover.move(old, new, f"*{stem}:*", status=1)
    assert [said.count(channel) for channel in (forked, hidden, foreign, ahead, fine)] == [1, 1, 1, 0, 0]
    assert "Not restored: 2,5" in said and "--prefix restored" in said
    assert {channel: records(new, channel) for channel in before} == before
    assert await new.stored(fine) == list(range(6))


@pytest.mark.slow
async def test_a_copy_of_a_fork_is_not_taken_for_the_original(old, new, mover, channel):
    await old.publish(channel, ["both"])
    common = mover.export(old, "--channel", channel)
    mover.import_(new, common)
    await new.publish(channel, range(5))
    await old.publish(channel, ["only here"] * 2)
    mover.import_(new, mover.export(new, "--channel", channel), "--prefix", "copy")
    said = mover.import_(new, mover.export(old, "--channel", channel), "--prefix", "copy", status=1)
    assert "it has diverged" in said


@pytest.mark.slow
async def test_keys_expire_when_they_would_have(old, new, mover):
    channel = unique("week")
    await old.retract(channel, (await old.publish(channel, range(2)))[0])
    mover.move(old, new, channel)
    for kind in "shn":
        before, after = (stack.redis.call("PEXPIRETIME", key(stack, kind, channel)) for stack in (old, new))
        assert after == before > 0


@pytest.mark.slow
async def test_large_bodies_travel_inline_and_go_back_to_blobs(old, new, mover, channel):
    for size in 100_000, 1_500_000:
        assert (await old.post(channel, content=os.urandom(size), headers=BINARY)).status_code == 201
    assert b"give --blobs" in mover.export(old, "--channel", channel, blobs=False, status=1)
    export = mover.export(old, "--channel", channel)
    assert "give --blobs" in mover.import_(new, export, blobs=False, status=1)
    mover.import_(new, export)
    await assert_alike(old, new, channel, [])
    blobs = [
        new.folder / "blobs" / "tailrace" / record.split()[-2].decode()
        for *_, record in records(new, channel)
    ]
    assert [blob.stat().st_size for blob in blobs] == [100_000, 1_500_000]
    await new.erase(channel)
    await eventually(lambda: not any(blob.exists() for blob in blobs), "the sweep")


@pytest.mark.slow
async def test_a_lost_blob_stops_an_export_unless_it_may_become_a_gap(old, new, mover, channel):
    ids = await old.publish(channel, [1, "x" * 70_000, 3])
    (old.folder / "blobs" / "tailrace" / records(old, channel)[1][2].split()[-2].decode()).unlink()
    (mover.folder / "kept").write_text("an earlier export")
    assert ids[1].encode() in mover.export(old, "kept", "--channel", channel, status=1)
    assert [file.read_text() for file in mover.folder.iterdir()] == ["an earlier export"]
    mover.export(old, "kept", "--channel", channel, "--skip-lost-blobs")
    mover.import_(new, b"", "kept")
    async with Sse(new.edge).subscribe(channel, after=ids[0]) as events:
        gap, message = await events.take(2)
    assert (gap.type, gap.missed, message.data) == ("gap", 1, 3)
    await old.erase(channel)


async def test_paging_back_meets_each_hole_that_an_export_left_once(old, new, mover, channel):
    ids = await old.publish(channel, [0, "x" * 70_000, 2, 3, 4, "y" * 70_000])
    lost, damaged = (
        old.folder / "blobs" / "tailrace" / records(old, channel)[n][2].split()[-2].decode() for n in (1, 5)
    )
    lost.unlink()
    damaged.write_bytes(damaged.read_bytes().replace(b"y", b"z", 1))
    mover.import_(new, mover.export(old, "--channel", channel, "--skip-lost-blobs"))
    await old.erase(channel)

    async def seen(**query):
        page = await new.history(channel, limit=1, **query)
        return [message["data"] for message in page["messages"]], page.get("gap", {}).get("id")

    assert await seen() == ([4], ids[5])
    await new.retract(channel, ids[3])
    assert await seen(before=ids[4]) == ([2], None)
    assert await seen(before=ids[2]) == ([0], ids[1])
    printed = mover.run("history", channel, "--before", ids[4], "--writer", new.writer.url)
    assert [json.loads(line)["id"] for line in printed.splitlines()] == ids[:3]


@pytest.mark.slow
@pytest.mark.redis_server
async def test_a_channel_whose_head_was_evicted_is_exported(old, new, mover, channel):
    await old.publish(channel, range(3))
    old.redis.call("DEL", key(old, "h", channel))
    mover.move(old, new, channel + "*")
    assert await new.stored(channel) == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.redis_server
async def test_an_empty_channels_cursor_holds_only_after_a_whole_import(build_stack, mover, channel):
    old = build_stack()
    cursor = (await old.history(channel))["cursor"]
    await old.publish("open:other", [1])
    new = build_stack(writers=0, flags=["--partitions", 3])
    whole = mover.export(old, blobs=False)
    mover.move(old, new, "open:*")
    mover.import_(new, whole, "--channel", "open:*")
    mover.import_(new, whole.rpartition(b'{"type":"end"')[0], status=1)
    assert (await new.history(channel, after=cursor))["gap"]["reason"] == "reset"
    mover.import_(new, whole)
    assert "gap" not in await new.history(channel, after=cursor)

    # What the source can no longer vouch for, the target cannot either.
    for meta in old.redis.call("KEYS", "*:meta"):
        old.redis.call("HSET", meta, "since", int(cursor.partition("-")[0]) + 1)
    mover.import_(new, mover.export(old, blobs=False))
    assert (await new.history(channel, after=cursor))["gap"]["reason"] == "reset"


def test_a_wrong_prefix_is_an_error_and_stores_nothing(old, mover):
    assert b"nothing under the prefix 'typo'" in mover.export(old, "--prefix", "typo", status=1)
    assert not old.redis.call("KEYS", "typo*")
