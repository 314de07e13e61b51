"""`tailrace publish --file` stores in order, says how far it came, and repeats nothing."""

import json

import pytest

from tailrace import AsyncClient, Refused
from tests.support import API_KEY, free_port, route, unique
from tests.support.proxies import LOSE_ANSWER, HttpProxy

pytestmark = pytest.mark.anyio


def ndjson(channel, values):
    return [json.dumps({"channel": channel, "data": value}).encode() + b"\n" for value in values]


async def test_an_array_keeps_its_order_labels_digits_and_twins(old, mover, channel):
    (mover.folder / "comments.json").write_text(
        '[{"data": {"n":\n 1.10000000000000000000001e400}, "event": "comment", "info": {"a": 1}},\n'
        ' {"data": "+1"}, {"data": "+1"}, {"data": "AP8=", "encoding": "base64", "sender": "u2"}]'
    )
    for stored, repeated in (4, 0), (0, 4):
        said = mover.run("publish", channel, "--file", "comments.json", "--sender", "u1")
        assert json.loads(said) == {"stored": stored, "repeated": repeated, "not_kept": 0}
    page = await old.edge.request("GET", route("history", channel))
    first, *rest = page.json()["messages"]
    assert "1.10000000000000000000001e400" in page.text
    assert (first["event"], first["sender"], first["info"]) == ("comment", "u1", {"a": 1})
    assert [(each["data"], each["sender"]) for each in rest] == [("+1", "u1"), ("+1", "u1"), ("AP8=", "u2")]


def load(mover, lines, *words):
    """The counts that it prints, and its notes."""
    with mover.start("publish", "--file", "-", *words) as child:
        output, notes = child.communicate(b"".join(lines), 60)
    assert child.returncode == 0, notes
    return json.loads(output), notes.decode()


async def test_a_long_thread_is_kept_whole_by_a_rule_that_sets_no_limit(old, mover):
    channel = unique("plain")
    assert load(mover, ndjson(channel, range(12_000))) == (
        {"stored": 12_000, "repeated": 0, "not_kept": 0},
        "",
    )
    assert (await old.info(channel))["messages"] == 12_000
    await old.erase(channel)


async def test_what_the_rule_does_not_keep_is_not_counted_as_stored(old, mover, channel):
    short = unique("keep3")
    counts, notes = load(mover, ndjson(short, range(10)) + ndjson(channel, range(5)))
    assert counts == {"stored": 8, "repeated": 0, "not_kept": 7}
    assert short in notes and "keep_messages" in notes
    assert await old.stored(short) == [7, 8, 9]


async def test_loading_again_after_an_erasure_says_that_nothing_is_there_and_what_to_do(old, mover, channel):
    lines = ndjson(channel, range(16))
    load(mover, lines)
    await old.erase(channel)
    counts, notes = load(mover, lines)
    assert counts == {"stored": 0, "repeated": 16, "not_kept": 0, "repeated_and_gone": 16}
    assert "--key NAME" in notes
    assert load(mover, lines, "--key", "anew")[0]["stored"] == 16
    assert await old.stored(channel) == list(range(16))


async def test_a_record_whose_answer_was_lost_is_not_called_a_repeat(old, mover, channel):
    with HttpProxy(old.writer) as proxy:
        proxy.faults = [LOSE_ANSWER]
        counts, _ = load(mover, ndjson(channel, range(5)), "--writer", proxy.url)
    assert counts == {"stored": 4, "repeated": 0, "not_kept": 0, "stored_or_repeated": 1}
    assert await old.stored(channel) == list(range(5))


async def test_it_stops_at_a_bad_line_and_goes_on_when_that_is_mended(old, mover, channel):
    lines = ndjson(channel, range(900))
    said = mover.run(
        "publish", "--file", "-", stdin=b"".join([*lines[:700], b"\n{oops\n", *lines[701:]]), status=1
    )
    assert "line 702: it is not valid JSON" in said
    assert "Stored 700 records" in said and "--skip 700" in said
    assert await old.stored(channel) == list(range(700))
    mover.run("publish", "--file", "-", stdin=b"".join(lines))
    assert await old.stored(channel) == list(range(900))


async def test_what_the_writer_refuses_is_named_by_its_line_in_the_file(old, mover, channel):
    lines = ndjson(channel, range(900))
    said = mover.run(
        "publish", "--file", "-", stdin=b"".join(lines[:9] + ndjson("no-rule", [0]) + lines[9:]), status=1
    )
    assert "Not stored: record 10 (line 10): no rule" in said and "Stored 500 records" in said
    assert await old.stored(channel) == list(range(500))
    mover.run("publish", "--file", "-", stdin=b"".join(lines))
    assert await old.stored(channel) == list(range(900))


@pytest.mark.slow
async def test_nothing_overtakes_a_record_that_is_too_large(old, mover, channel):
    said = mover.run(
        "publish", "--file", "-", stdin=b"".join(ndjson(channel, [1, 2, "x" * 2**22, 4])), status=1
    )
    assert "(line 3): the message is" in said
    assert await old.stored(channel) == [1, 2]


async def test_the_async_client_sends_an_encoded_batch_too(old, channel):
    async with AsyncClient(writer=old.writer.url, api_key=API_KEY) as client:
        stored, refused = await client.publish_encoded(
            b"".join(ndjson(channel, [1]) + ndjson("no-rule", [2]))
        )
    assert stored.channel == channel and isinstance(refused, Refused)
    assert await old.stored(channel) == [1]


@pytest.mark.slow
async def test_whole_records_can_be_the_data_and_some_skipped(old, mover):
    channel = unique()
    mover.run(
        "publish", channel, "--file", "-", "--as-data", "--skip", 1, stdin=b'{"a": 1}\n{"a": 2}\n"three"'
    )
    assert await old.stored(channel) == [{"a": 2}, "three"]


@pytest.mark.slow
async def test_batches_shrink_to_the_writers_limit(build_stack, mover):
    stack = build_stack(edges=0, config='[[channels]]\nmatch = "*"\n[limits]\nbatch_messages = 7\n')
    mover.run("publish", "--file", "-", "--writer", stack.writer.url, stdin=b"".join(ndjson("a", range(40))))
    assert await stack.stored("a") == list(range(40))


def test_with_no_answer_it_names_what_is_in_doubt(mover):
    nobody = ["--writer", f"http://127.0.0.1:{free_port()}", "--retry-for", 0]
    said = mover.run("publish", "--file", "-", *nobody, stdin=b"".join(ndjson("a", [1])), status=3)
    assert "Perhaps stored: record 1 (line 1)" in said
