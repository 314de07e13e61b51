"""An import says which messages of a backup it has not brought back, and how to get them."""

import json
import re

import pytest

from tests.support import unique

pytestmark = pytest.mark.anyio


def restored(mover, stack, backup, channel):
    """Follow the advice, and return the data that it yields."""
    assert "Not restored" not in mover.import_(stack, backup, "--prefix", "restored")
    lines = mover.export(stack, "--prefix", "restored", "--channel", channel).splitlines()
    return [line["json"] for line in map(json.loads, lines) if line["type"] == "message"]


async def test_a_backup_of_what_is_still_there_is_no_fault(old, mover, channel):
    await old.publish(channel, range(3))
    backup = mover.export(old, "--channel", channel)
    await old.publish(channel, ["later"])
    assert mover.import_(old, backup) == "Imported 1 channel, with 0 new entries.\n"


@pytest.mark.redis_server
async def test_what_was_erased_since_is_counted(old, mover, channel):
    await old.publish(channel, range(2500))
    backup = mover.export(old, "--channel", channel)
    await old.erase(channel)
    said = mover.import_(old, backup, status=1)
    assert re.search(f"Not restored: 2,500 messages.*erased.*{channel}.*--prefix restored", said)
    assert restored(mover, old, backup, channel) == list(range(2500))


@pytest.mark.redis_server
async def test_what_the_rule_has_pushed_out_since_is_counted(old, mover):
    channel = unique("keep3")
    await old.publish(channel, range(3))
    backup = mover.export(old, "--channel", channel)
    await old.publish(channel, range(2))
    assert "Not restored: 2 messages" in mover.import_(old, backup, status=1)  # while it is only hidden, too
    [stream] = old.redis.call("KEYS", f"tailrace:*:s:{channel}")
    old.redis.call("XTRIM", stream, "MAXLEN", 3)
    assert re.search("Not restored: 2 messages.*trimmed", mover.import_(old, backup, status=1))
    assert restored(mover, old, backup, channel) == [0, 1, 2]


async def test_a_copy_that_its_own_rule_has_trimmed_does_not_fail_a_move(old, new, mover):
    channel = unique("keep3")
    await old.publish(channel, range(5))
    export = mover.export(old, "--channel", channel)
    for _ in range(2):
        mover.import_(new, export)
    assert await new.stored(channel) == [2, 3, 4]


async def test_what_has_expired_since_is_counted(old, new, mover):
    channel = unique("week")
    await old.publish(channel, range(3))
    backup = mover.export(old, "--channel", channel)
    said = mover.import_(new, re.sub(rb'"keep_for":\d+', b'"keep_for":1', backup))
    assert re.search('Not restored: 3 messages.*setting "keep_for" to 0', said)
    assert restored(mover, new, re.sub(rb'"keep_for":\d+', b'"keep_for":0', backup), channel) == [0, 1, 2]
