"""What only locations store survives a move, in a file whose version says that it is there."""

import json

import pytest

from tailrace.transfer.export_file import PLAIN, chunk_lines
from tailrace_shared.model.positions import Position
from tailrace_shared.model.transfer import ORIGIN, Channel, Chunk, Step, TransferError
from tests.support import route

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]


def version_of(export):
    return json.loads(export.splitlines()[0])["version"]


async def say(stack, path, text, **headers):
    assert (await stack.writer.request("POST", path, content=text, headers=headers)).status_code == 200


async def test_a_move_does_not_bring_back_what_had_storing_off(old, new, mover, channel):
    for location, text in ("pub", "hidden;"), ("off", "unstored;"), ("pub", "stored;"):
        await say(old, f"/{location}/{channel}", text)
    export = mover.export(old, "--channel", channel)
    assert version_of(export) == 2
    assert "past the last ID" in mover.import_(
        new, export.replace(b'"unstored":2', b'"unstored":4'), status=1
    )
    mover.import_(new, export)
    for stack in old, new:
        assert (await stack.edge.request("GET", f"/poll/{channel}.b9")).text == "stored;"
        assert len((await stack.edge.request("GET", route("history", channel))).json()["messages"]) == 3


async def test_only_a_file_with_a_new_label_has_version_2(old, new, mover, channel):
    for _ in range(2):  # more than a page
        await old.publish(channel, [{"a": 1, "event_id": "x"}] * 600)
    await say(old, f"/pub/{channel}", "no label")
    assert version_of(mover.export(old, "--channel", channel)) == 1
    await say(old, f"/pub/{channel}", "labelled", **{"Event-Id": 'a"b'})
    await say(old, f"/pub/{channel}", "next")
    export = mover.export(old, "--channel", channel)
    assert version_of(export) == 2
    mover.import_(new, export)
    assert (
        await new.edge.request("GET", f"/poll/{channel}", headers={"Last-Event-Id": 'a"b'})
    ).text == "next"


def test_a_label_that_comes_during_an_export_of_version_1_stops_it():
    def lines(record):
        return list(chunk_lines(Chunk(Channel("c", 5, 0, 0), [Step(Position(5, 1), ORIGIN, record)]), PLAIN))

    assert lines(b't,"info":{"a":1,"event_id":"x"}\n\n,"event_id":"x"\n')
    with pytest.raises(TransferError, match="run this again"):
        lines(b't,"content_type":""\n\nx')
