"""Edited messages move with their newest bodies only, and go on as they would have at the source."""

import gzip
import json
import random

import pytest

from tailrace.transfer.export_file import chunk_lines, end_line, header_line
from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.streams.transfer.exporter import Exporter
from tailrace_shared.streams.transfer.pinned import PinnedLog
from tests.support import Sse, route, unique

from .comparing import assert_alike, key

pytestmark = pytest.mark.anyio


async def replay(stack, channel, after, last):
    found = []
    async with Sse(stack.edge).subscribe(channel, after=after) as events:
        while not found or found[-1]["id"] != last:
            found.append(await events.next())
    return found


async def assert_same_thread(old, new, channel, cursors):
    await assert_alike(old, new, channel, cursors)
    assert await new.history(channel) == await old.history(channel)
    last = (await old.info(channel))["last_id"]
    for cursor in {"0", *cursors} - {last}:
        assert await replay(new, channel, cursor, last) == await replay(old, channel, cursor, last), cursor


@pytest.mark.redis_server
async def test_edits_move_and_a_second_import_applies_the_later_ones(old, new, mover):
    channel = unique("all")
    ids = [(await old.post(channel, json="stale", params={"sender": "ann", "event": "c"})).json()["id"]]
    ids += await old.publish(channel, ["stale" * 20_000, "second stale", "second stale", "second stale"])
    ids += [await old.edit(channel, ids[0], each) for each in ("stale", {"second stale": 1})]
    ids.append(await old.edit(channel, ids[1], "second stale" * 9000))
    ids.append(await old.edit(channel, ids[2], "stale"))
    await old.retract(channel, ids[2])
    export = mover.export(old, "--channel", channel)
    assert b"stale" not in export.replace(b"second stale", b"") and b'"version":2' in export
    mover.import_(new, gzip.compress(export))
    await assert_same_thread(old, new, channel, ids)

    ids += [await old.edit(channel, ids[n], f"new {n}") for n in (0, 3, 4)]
    await old.retract(channel, ids[1])
    mover.move(old, new, channel)
    assert "with 0 new entries" in mover.import_(new, export)  # an old export undoes nothing
    await assert_same_thread(old, new, channel, ids)
    moved = mover.export(new, "--channel", channel)
    assert b"stale" not in moved
    assert moved.splitlines()[2:-1] == mover.export(old, "--channel", channel).splitlines()[2:-1]

    await new.edit(channel, ids[0], "newest")
    await new.retract(channel, ids[3])
    assert await new.stored(channel) == ["newest", "new 4"]
    assert b"new 0" not in (moved := mover.export(new, "--channel", channel)) and b"new 3" not in moved


async def test_an_edit_outlives_its_trimmed_message_and_can_still_be_retracted(old, new, mover):
    channel = unique("keep3")
    ids = [(await old.post(channel, json="first", params={"sender": 'a "b"'})).json()["id"]]
    ids += await old.publish(channel, [2, 3])
    ids.append(await old.edit(channel, ids[0], "outliving"))
    ids += await old.publish(channel, [4])
    old.redis.call("XTRIM", key(old, "s", channel), "MINID", ids[1])  # whatever earlier rules would keep
    export = mover.export(old, "--channel", channel)
    [edit] = [line for line in map(json.loads, export.splitlines()) if line["type"] == "edit"]
    assert (edit["target"], edit["sender"]) == (ids[0], 'a "b"')
    mover.import_(new, export)
    await assert_same_thread(old, new, channel, ids)
    assert mover.export(new, "--channel", channel).splitlines()[2:-1] == export.splitlines()[2:-1]
    await new.retract(channel, ids[0])
    assert b"outliving" not in mover.export(new, "--channel", channel)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["all", "keep3"])
async def test_any_mix_of_changes_between_imports_ends_alike(old, new, mover, kind):
    channel, chance, ids, cursors = unique(kind), random.Random(7), [], []
    for turn in range(120):
        action = chance.choices(["publish", "PUT", "DELETE", "erase"], [10, 20, 4, 0.5])[0]
        if action == "publish" or not ids:
            ids += await old.publish(channel, [f"m{turn}" * chance.choice([1, 1, 30_000])])
        elif action == "erase":
            await old.erase(channel)
        else:
            body = {"json": f"e{turn}" * chance.choice([1, 1, 30_000])} if action == "PUT" else {}
            target = route("history", channel, id=chance.choice(ids[-4:]))
            assert (await old.writer.request(action, target, **body)).status_code in (200, 204, 404)
        cursors.append((await old.info(channel))["last_id"])
        if turn % 12 == 11:
            mover.move(old, new, channel)
            await assert_same_thread(old, new, channel, cursors[-16::2])


async def test_edits_between_two_pages_of_an_export_are_applied(old, new, mover):
    channel = unique("all")
    ids = await old.publish(channel, range(1500))
    await old.edit(channel, ids[1], "before")
    await old.edit(channel, ids[2], "before")
    pinned, lines = PinnedLog(parse_address(old.redis.url, None), "tailrace"), []
    await pinned.open(create=False)
    exporter = Exporter(pinned, None, pytest.fail)
    async for chunk in exporter.chunks([channel]):
        if not lines:
            for n in 0, 1, 1400:
                await old.edit(channel, ids[n], "meanwhile")
            await old.retract(channel, ids[2])
        lines += chunk_lines(chunk)
    mover.import_(new, b"".join([header_line([channel]), *lines, end_line(1, await exporter.finish())]))
    await assert_same_thread(old, new, channel, [ids[1399]])


@pytest.mark.parametrize("lead", [0, 1])
def test_a_message_that_was_edited_all_day_moves_in_pages(new, mover, lead):
    """With `lead`, the tombstones come before the first entry."""
    channel, ms, last = unique("all"), 1_700_000_000_000, 25_000
    steps = [{"type": "tombstone", "id": f"{ms}-{n}", "prev": f"{ms}-{n - 1}"} for n in range(1, last + 1)]
    steps[0] |= {"prev": "0-0"}
    steps[0] |= {"type": "missing"} if lead else {"type": "message", "json": 9, "edited": steps[-1]["id"]}
    steps[-1] |= {"type": "edit", "json": 9, "target": steps[0]["id"]}
    opening = {"type": "channel", "channel": channel, "born": ms, "keep_for": 0, "since": ms}
    head = {"type": "head", "id": steps[-1]["id"], "first": steps[-lead]["id"]}
    lines = [json.dumps(each).encode() + b"\n" for each in (opening, *steps, head)]
    mover.import_(new, b"".join([header_line([channel]), *lines, end_line(1, [ms])]))
    again = mover.export(new, "--channel", channel).splitlines()
    assert [json.loads(line) for line in again[1:-1]] == [opening, *steps, head]


async def test_a_channel_is_exported_though_no_rule_matches_it(old, new, mover):
    channel, unruled = unique("all"), unique("unruled")
    [id] = await old.publish(channel, ["first"])
    await old.edit(channel, id, "second")
    mover.import_(new, mover.export(old, "--channel", channel).replace(channel.encode(), unruled.encode()))
    assert mover.export(new, "--channel", "unruled:*").count(b'"second"') == 2


async def test_imported_entries_are_in_the_firehose_once_if_the_rule_says_so(old, new, mover):
    channel, quiet = unique("thread"), unique("all")
    ids = await old.publish(channel, ["kept", "first", "gone"])
    await old.publish(quiet, ["unheard"])
    await old.edit(channel, ids[1], "second")
    await old.retract(channel, ids[2])
    cursor, heard = (await new.writer.request("GET", "/v1/firehose")).json()["cursor"], []
    for _ in range(2):
        mover.import_(new, mover.export(old, "--channel", channel, "--channel", quiet))
    [last] = await new.publish(channel, ["live"])
    while not heard or heard[-1]["id"] != last:
        page = (await new.writer.request("GET", "/v1/firehose", params={"after": cursor})).json()
        cursor, heard = page["cursor"], heard + page["events"]
    assert heard == await replay(new, channel, "0", last)
    assert [each["type"] for each in heard] == ["message", "message", "edited", "retracted", "message"]
