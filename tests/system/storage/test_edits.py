"""How edits are stored: with limits, in edges' memory, in long runs, and after the purge."""

from itertools import pairwise

import pytest

from tests.support import Sse, WebSocket, eventually, problem, route, unique
from tests.support.moderating import publish_as, remove, someone

from .watching import agreed, everyone, held, key, keys, rules, snapshot, sweep

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]

CONFIG = rules(c="", three="keep_messages = 3") + '[limits]\nburst_seconds = 0\nhistory_bytes = "100KB"\n'


@pytest.fixture
def stack(shared_stack, watch):
    return watch(shared_stack(config=CONFIG, redis_flags=["--rdbcompression", "no"]))


async def edit_often(stack, channel, target, values):
    async with stack.writer.client() as client:
        answers = [await client.put(route("history", channel, id=target), json=value) for value in values]
    return [answer.json()["id"] for answer in answers]


def outline(events):
    return [(event.type, event.get("data")) for event in events]


async def test_superseded_text_leaves_new_snapshots_and_the_message_keeps_its_labels(stack):
    channel, labels = unique("c"), {"event": 'a"b', "sender": 'c\\",'}
    texts = [unique("text") for _ in range(3)]
    id = (await stack.post(channel, json=texts[0], params=labels)).json()["id"]
    assert texts[0].encode() in snapshot(stack)
    for old, new in pairwise(texts):
        edit = await stack.edit(channel, id, new)
        await eventually(lambda: old.encode() not in snapshot(stack), "the text to go")  # noqa: B023
        [message] = (await stack.history(channel))["messages"]
        assert message == dict(type="message", channel=channel, id=id, data=new, edited=edit, **labels)
    await stack.retract(channel, id)
    await eventually(lambda: texts[2].encode() not in snapshot(stack), "the edit to go")


async def test_an_edge_forgets_superseded_text_that_it_holds(stack):
    channel = unique("c")
    async with WebSocket(stack.edge).subscribe(channel) as holder:
        start = holder.subscribed[channel].id

        async def replay(after, count):
            async with everyone(stack, channel, after=after) as subscribers:
                return outline(await agreed(subscribers, count))

        ids = await stack.publish(channel, ["old", "other"])
        await holder.take(2)
        for text in "newer", "newest":
            await stack.edit(channel, ids[0], text)
            assert (await holder.next()).data == text
            assert await replay(ids[1], 1) == [("edited", text)]
            assert await replay(start, 3) == [("message", text), ("message", "other"), ("edited", text)]
        await stack.retract(channel, ids[0])
        await holder.next()
        assert await replay(start, 2) == [("message", "other"), ("retracted", None)]


@pytest.mark.slow
async def test_thousands_of_edits_push_no_message_out(stack):
    channel = unique("three")
    ids = await stack.publish(channel, range(3))
    await edit_often(stack, channel, ids[1], range(2100))
    assert await stack.stored(channel) == [0, 2099, 2]
    assert (await stack.info(channel))["messages"] == 3
    assert held(stack, channel) == 4


async def test_a_reader_passes_a_long_run_of_edits_from_any_place(stack):
    channel = unique("c")
    ids = await stack.publish(channel, ["a", "b"])
    edits = await edit_often(stack, channel, ids[0], range(130))
    await stack.publish(channel, ["c"])
    for after in ids[1], edits[0], edits[20], edits[-2]:
        async with Sse(stack.edge).subscribe(channel, after=after) as events:
            assert outline(await events.take(2)) == [("edited", 129), ("message", "c")]
    page = await stack.history(channel)
    assert ([each["data"] for each in page["messages"]], page.get("gap")) == ([129, "b", "c"], None)


def commands(stack, name):
    """Scripts' calls count too."""
    return stack.redis.call("INFO", "commandstats").get(f"cmdstat_{name}", {"calls": 0})["calls"]


async def test_a_long_run_of_edits_is_not_walked_when_its_message_is_trimmed(stack):
    channel = unique("three")
    ids = await stack.publish(channel, ["a", "b"])
    edits = await edit_often(stack, channel, ids[0], range(500))
    before = commands(stack, "zrangebyscore")
    await stack.publish(channel, range(3))
    assert commands(stack, "zrangebyscore") - before < 400
    for after, gap in (ids[0], [("gap", None)]), (edits[0], []):
        async with Sse(stack.edge).subscribe(channel, after=after) as events:
            assert outline(await events.take(len(gap) + 2)) == [*gap, ("edited", 499), ("message", 0)]


async def test_a_page_does_not_read_what_a_removal_has_left(stack):
    channel, sender = unique("c"), someone()
    for data in "ab":
        await stack.publish(channel, [data])
        await publish_as(stack, sender, [channel] * 500)
    assert await remove(stack, sender) == 1000
    await stack.publish(channel, ["c"])
    before = commands(stack, "xrevrange")
    page = await stack.history(channel, limit=2)
    assert ([each["data"] for each in page["messages"]], page["more"], page.get("gap")) == (
        ["b", "c"],
        True,
        None,
    )
    assert 30 < commands(stack, "xrevrange") - before < 200  # three entries at a time
    assert await stack.stored(channel) == ["a", "b", "c"]
    async with Sse(stack.edge).subscribe(channel, after="0") as events:
        assert outline(await events.take(3)) == [("message", "a"), ("message", "b"), ("retracted", None)]


async def test_a_page_is_bounded_by_the_edited_bodies(stack):
    channel = unique("c")
    ids = await stack.publish(channel, range(7))
    for id in ids:
        await stack.edit(channel, id, "x" * 40_000)
    pages = [await stack.history(channel)]
    while pages[-1]["more"]:
        pages.append(await stack.history(channel, before=pages[-1]["messages"][0]["id"]))
    found = [[each["id"] for each in page["messages"]] for page in pages]
    assert found == [ids[5:], ids[3:5], ids[1:3], ids[:1]]
    assert not any("gap" in page for page in pages)


async def test_an_edit_that_outlasts_its_message_can_still_be_retracted(stack):
    channel = unique("three")
    ids = await stack.publish(channel, range(3))
    await stack.edit(channel, ids[0], "spam")
    await stack.publish(channel, [3])
    refused = await stack.writer.request("PUT", route("history", channel, id=ids[0]), json=1)
    assert problem(refused)[:2] == (404, "not_found")
    await stack.retract(channel, ids[0])
    async with Sse(stack.edge).subscribe(channel, after=ids[2]) as events:
        assert outline(await events.take(2)) == [("message", 3), ("retracted", None)]


async def test_trimming_leaves_no_note_of_an_edit(stack):
    channel = unique("three")
    [id] = await stack.publish(channel, [0])
    await edit_often(stack, channel, id, "ab")
    await stack.publish(channel, range(4))
    await sweep(stack)
    await eventually(lambda: not keys(stack, "n", channel), "the notes to go")


@pytest.mark.parametrize("kind", ["h", "n"])
async def test_an_eviction_does_not_bring_superseded_text_back(stack, kind):
    channel = unique("c")
    [id] = await stack.publish(channel, ["old"])
    await stack.edit(channel, id, "new")
    stack.redis.call("DEL", key(stack, kind, channel))
    page = await stack.history(channel)
    found = [each["data"] for each in page["messages"]], "gap" in page
    assert found == ((["new"], False) if kind == "h" else ([], True))


@pytest.mark.slow
async def test_text_that_is_superseded_during_a_purge_goes_in_the_next(stack):
    channel = unique("c")
    texts = [f"{channel} {n}.".ljust(200) for n in range(20_000)]
    ids = await stack.publish(channel, texts)
    await stack.edit(channel, ids[0], f"{channel} edit 0.")
    await sweep(stack)
    done = 0
    while keys(stack, "p", channel) and done < 5:
        done += 1
        await stack.edit(channel, ids[done], "meanwhile")
        await stack.edit(channel, ids[0], f"{channel} edit {done}.")
    assert done, "the copy was over too soon"
    await eventually(lambda: not keys(stack, "p", channel), "the copy to end")
    await sweep(stack)
    await eventually(lambda: not keys(stack, "p", channel), "the next copy to end")
    saved, gone = snapshot(stack), [*texts[: done + 1], *(f"{channel} edit {n}." for n in range(done))]
    assert [text for text in gone if text.encode() in saved] == []
    page = await stack.history(channel, after="0", limit=done + 2)
    wanted = [f"{channel} edit {done}.", *["meanwhile"] * done, texts[done + 1]]
    assert [each["data"] for each in page["messages"]] == wanted
