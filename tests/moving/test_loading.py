"""`tailrace publish --file` stores in order, says how far it came, and repeats nothing."""

import json

import pytest

from tailrace import AsyncClient, Refused
from tests.harness import API_KEY, free_port, route, unique

pytestmark = pytest.mark.anyio


def ndjson(channel, values):
    return [json.dumps({"channel": channel, "data": value}).encode() + b"\n" for value in values]


async def test_an_array_keeps_its_order_labels_digits_and_twins(old, mover, channel):
    (mover.folder / "comments.json").write_text(
        '[{"data": {"n":\n 1.10000000000000000000001e400}, "event": "comment", "info": {"a": 1}},\n'
        ' {"data": "+1"}, {"data": "+1"}, {"data": "AP8=", "encoding": "base64", "sender": "u2"}]'
    )
    for _ in range(2):
        said = mover.run("publish", channel, "--file", "comments.json", "--sender", "u1")
        assert json.loads(said) == {"stored": 4}
    page = await old.edge.request("GET", route("history", channel))
    first, *rest = page.json()["messages"]
    assert "1.10000000000000000000001e400" in page.text
    assert (first["event"], first["sender"], first["info"]) == ("comment", "u1", {"a": 1})
    assert [(each["data"], each["sender"]) for each in rest] == [("+1", "u1"), ("+1", "u1"), ("AP8=", "u2")]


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
