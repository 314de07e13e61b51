"""The model answers as the real scripts do, through random changes and reads on a real Redis."""

from itertools import takewhile
from random import Random

import pytest
from redis import Redis

from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.config.rules import Rule
from tailrace_shared.streams.keys import Keys
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.scripts import load_script
from tests.support import PATIENCE, RedisServer
from tests.support.both import KINDS, START, Both, all_on_our_clock, on_our_clock
from tests.support.both_asleep import BothAsleep

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]

STEPS = 250
RULES = {
    "all": {},
    "one": {"keep_messages": 1},
    "three": {"keep_messages": 3},
    "three and a burst": {"keep_messages": 3, "burst": 500},
    "bytes": {"keep_bytes": 150},
    "bytes and a burst": {"keep_bytes": 150, "burst": 500},
    "a second": {"keep_for": 1000},
    "every limit": {"keep_messages": 4, "keep_bytes": 200, "keep_for": 1000, "burst": 500},
}


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis"), flags=["--rdbcompression", "no"]) as server:
        yield server


@pytest.fixture
def notices(redis):
    """Returns the channel's notices since it was last called."""
    with Redis(port=redis.port, host="127.0.0.1", protocol=2) as client, client.pubsub() as subscription:
        subscription.ssubscribe(Keys("tailrace", 1).topic(b"c", 0))

        def since():
            subscription.ping()
            replies = iter(lambda: subscription.get_message(timeout=PATIENCE), None)
            earlier = takewhile(lambda reply: reply["type"] != "pong", replies)
            return [reply["data"] for reply in earlier if reply["type"] == "smessage"]

        yield since


@pytest.mark.parametrize(
    ("name", "sleeps"),
    [(name, False) for name in RULES] + [(name, True) for name in ("all", "three", "every limit")],
)
async def test_the_model_answers_as_the_scripts_do(redis, notices, monkeypatch, tmp_path, name, sleeps):
    all_on_our_clock(monkeypatch)
    redis.call("FLUSHALL")
    redis.call("RPUSH", "clock", START // 1000, 0)
    await (log := Log(parse_address(redis.url, None), "tailrace", 1)).open()
    random = Random(name)
    purge = on_our_clock(load_script("retention/purge"), monkeypatch)
    given = log, Rule("*", firehose=True, **RULES[name]), purge, random
    both = BothAsleep(*given, tmp_path) if sleeps else Both(*given)
    monkeypatch.setattr(log, "now", both.now)  # a ban's end is reckoned outside the scripts
    await both.begin()
    await both.reader.begin()
    weights = {
        both.publish: 16,
        both.edit: 14,
        both.retract: 10,
        both.wait: 12,
        both.read_the_firehose: 12,
        both.purge_a_little: 5,
        both.sweep: 3,
        both.ban: 3,
        both.outlive: 2,
        both.erase: 1,
        both.wait_long: 2,
        both.flush: 1,
    }
    if sleeps:
        weights[both.wake] = 3
    changes = random.choices(list(weights), list(weights.values()), k=STEPS)
    changes[STEPS // 2 : STEPS // 2] = both.publish, both.publish, both.edit_all_day
    kinds, met_asleep = set(), set()
    for change in changes:
        if sleeps and await both.asleep():
            met_asleep.add(change)
        await change()
        if (sent := notices()) and both.compare_notice(sent[-1]):
            both.reached.add("an entry in a notice")
        if sleeps and random.random() < 0.7:
            await both.sleep()
        for _ in range(2):
            kinds |= await both.compare()
    while await both.reader.read(100):
        pass
    assert kinds >= KINDS - ({"trimmed"} if name == "all" else set())
    assert both.reached >= {"an edit of an edited message", "not_found", "banned", "a retraction"}
    assert not sleeps or met_asleep >= {
        both.publish,
        both.edit,
        both.retract,
        both.wake,
        both.read_the_firehose,
    }
    assert "an entry in a notice" in both.reached
    assert both.reader.types >= {"message", "edited", "retracted", "a gap in the firehose"}
    if name in ("one", "three"):
        assert "a retraction of a trimmed message's edit" in both.reached
        assert "gap" in both.reader.types
