"""Any channel, under any rule and from any start, gives the same answer asleep as awake."""

import re
from random import Random

import pytest

from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.config.rules import Rule, Rules
from tailrace_shared.model.chain import follow
from tailrace_shared.model.positions import EVERYTHING, AfterEventId, Last, Oldest, Since
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.moderation.describe import describe
from tailrace_shared.streams.moderation.survey import stored_info
from tailrace_shared.streams.read.message import is_retracted, read_message
from tailrace_shared.streams.read.stretches import Before, Read, read_again, read_history
from tailrace_shared.streams.scripts import load_script
from tests.support.both import EVENT_IDS, KINDS, START, Both, all_on_our_clock, on_our_clock
from tests.support.twins import Twins

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]

STEPS = 60
WRITTEN_UNDER = {
    "all": {},
    "eight and a burst": {"keep_messages": 8, "burst": 500},
    "every limit": {"keep_messages": 4, "keep_bytes": 400, "keep_for": 2000, "burst": 500},
}


def any_rule(random, written_under):
    if random.random() < 0.3:
        return written_under  # the only one that a floor applies to
    if random.random() < 0.2:
        return Rule("*", keep_messages=1, mode="latest", keep_for=random.choice([None, 700]))
    return Rule(
        "*",
        keep_messages=random.choice([None, None, 1, 3, 20]),
        keep_bytes=random.choice([None, None, None, 30, 300]),
        keep_for=random.choice([None, None, 200, 700, 3000]),
        burst=random.choice([0, 500]),
    )


def any_start(both, random):
    at = random.choice([both.position(), random.choice(both.model.past).id])
    return random.choice(
        [
            *[at] * 4,
            random.choice([Last(0), Last(1), Last(3), Last(20), EVERYTHING]),
            Since(random.choice([at.ms, at.ms + 1, 0, 10**30])),
            Oldest(random.choice([1, 2, 32])),
            AfterEventId(random.choice(EVENT_IDS)),
        ]
    )


def meaning(start, stretch, rule, types=None):
    """A run of silent steps means the same as one."""
    page, steps = follow(b'"c"', start, stretch, rule.keep_for), []
    for event in page.events:
        text = event.json.decode() if types is None or event.type in types else ""
        prev = steps.pop()[0] if steps and not (text or steps[-1][2]) else str(event.prev)
        steps.append((prev, str(event.id), text))
    return stretch.now, stretch.head, stretch.born, stretch.since, stretch.older, page.start, steps


async def answers(log, channel, rule, start, at, count, size):
    info = (await stored_info(log, Rules([rule]), [channel.decode()]))[0]
    pages = [await read_history(log, channel, rule, Before(end), count, size) for end in (None, at)]
    return {
        "subscriber": meaning(start, await read_again(log, Read(channel, rule, start)), rule),
        "history": meaning(start, await read_history(log, channel, rule, start, count, size), rule),
        "newest page": meaning(EVERYTHING, pages[0], rule, (b"message", b"gap")),
        "page": meaning(EVERYTHING, pages[1], rule, (b"message", b"gap")),
        "message": [entry.record for entry in (await read_message(log, channel, rule, at)).entries],
        "retracted": await is_retracted(log, channel, at),
        "description": (await describe(log, {channel: rule}))[channel],
        "info": (info.messages, info.head, info.in_use),
    }


async def copy_oddly(both, random):
    """Copy the channel to `awake`, sometimes as store_messages off or an eviction would leave it.

    Returns whether it has lost its notes.
    """
    call, keys = both.primary.call, both.log.keys.of(b"awake")
    await call(b"DEL", *keys[2:])
    for source, copy in zip(both.keys[2:], keys[2:], strict=True):
        await call(b"COPY", source, copy)
    if (state := await call(b"GET", keys.state)) and random.random() < 0.2:
        unstored = b" u%d" % random.choice(both.model.past[-8:]).id.n
        await call(b"SET", keys.state, re.sub(rb"(?= e\d+$)|$", unstored, state, count=1))
    return random.random() < 0.1 and await call(b"DEL", keys.notes)


@pytest.mark.parametrize("name", WRITTEN_UNDER)
async def test_a_channel_answers_asleep_as_it_does_awake(redis, monkeypatch, tmp_path, name):
    all_on_our_clock(monkeypatch)
    redis.call("FLUSHALL")
    redis.call("RPUSH", "clock", START // 1000, 0)
    await (log := Log(parse_address(redis.url, None), "tailrace", 1)).open()
    random, purge = (
        Random(name),
        on_our_clock(load_script("retention/purge"), monkeypatch),
    )
    both, twins = Both(log, Rule("*", **WRITTEN_UNDER[name]), purge, random), Twins(log, tmp_path)
    await both.begin()
    await twins.begin()
    weights = {
        both.publish: 18,
        both.edit: 6,
        both.retract: 10,
        both.wait: 10,
        both.outlive: 2,
        both.sweep: 1,
    }
    unedited = random.choices([both.publish, both.publish, both.retract, both.wait], k=STEPS // 3)
    changes = [both.publish, *unedited, *random.choices(list(weights), list(weights.values()), k=STEPS // 2)]
    changes += (
        both.publish,
        both.edit_all_day,
        both.wait,
        both.publish,
        both.publish,
        both.erase,
        both.publish,
    )
    kinds = set()
    for change in changes:
        await change()
        evicted = await copy_oddly(both, random)
        if not await twins.copy_asleep(b"awake", b"asleep", random.choice([1, 200, 600, 10**6])):
            continue
        for _ in range(4):
            rule, start = any_rule(random, both.rule), any_start(both, random)
            at = random.choice([both.position(), random.choice(both.model.past).id])
            asked = rule, start, at, random.choice([1, 2, 50]), random.choice([40, 200, 10**6])
            awake, asleep = await answers(log, b"awake", *asked), await answers(log, b"asleep", *asked)
            if evicted:  # a count then takes retracted messages for kept ones, and each way takes others
                del awake["description"], awake["info"]
            for what, answer in awake.items():
                assert asleep[what] == answer, f"{what}: {asked}"
            kinds |= {
                kind for *_, text in awake["subscriber"][-1] for kind in KINDS if kind in (text or "silent")
            }
    assert kinds >= KINDS
