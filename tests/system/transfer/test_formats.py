"""Data of every format version stays readable, and a version that this release does not know is refused."""

import json
import shutil

import pytest

from tailrace_shared.process.workers import SETUP_FAILED
from tests.support import RedisServer, Sse, Stack, bearer, free_port, route, token
from tests.support.checkout import EXPORT, STORED, STORED_2
from tests.support.moderating import messages_of, remove

from .conftest import flags_of

pytestmark = pytest.mark.anyio


def at(ms, n):
    return f"{1_700_000_000_000 + ms}-{n}"


def message(ms, n, data, **labels):
    return {"type": "message", "id": at(ms, n), "data": data, **labels}


# What follows a position from when each channel was still empty.
EVENTS = {
    "kinds": [
        message(333, 1, {"n": 123456789012345678901234567890, "text": "hi"}),
        message(341, 2, "café\r\n\u2028😀"),
        message(347, 3, "AP8KgA==", encoding="base64"),
        message(353, 4, [1, 2], event="comment", sender="u17", info={"role": "guest"}),
    ],
    "trimmed": [
        {"type": "gap", "id": at(359, 3), "reason": "trimmed", "missed": 3},
        message(359, 4, 4),
        message(359, 5, 5),
    ],
    "retracted/é": [
        message(364, 1, "one"),
        message(364, 3, "three"),
        {"type": "retracted", "id": at(374, 4), "target": at(364, 2)},
    ],
    "erased": [{"type": "deleted", "id": at(393, 3)}, message(399, 4, "afterwards")],
    "large": [message(423, 1, "0123456789" * 110)],
    "emptied": [{"type": "gap", "id": at(429, 2), "reason": "trimmed", "missed": 2}],
    "never used": [],
}


def load(redis, folder=STORED):
    for line in (folder / "commands.ndjson").read_text().splitlines():
        redis.call(*(word.encode("latin-1") for word in json.loads(line)))


@pytest.fixture
def redis(tmp_path):
    with RedisServer(tmp_path / "redis") as redis:
        yield redis


@pytest.mark.parametrize("form", ["stored", "exported"])
async def test_version_1_is_read_whole_and_appended_to(form, redis, mover, tmp_path):
    if form == "stored":
        load(redis)
        shutil.copytree(STORED / "blobs", tmp_path / "blobs")
    else:
        mover.run("import", EXPORT, "--redis", redis.url)
    rules = (STORED / "rules.toml").read_text()
    with Stack(tmp_path, redis=redis, config=rules, flags=["--blobs", tmp_path / "blobs"]) as stack:
        if form == "stored":
            assert mover.import_(stack, EXPORT.read_bytes()) == "Imported 6 channels, with 0 new entries.\n"
            assert mover.run("export", *flags_of(stack)).count('"type":"message"') == 10
        for channel, expected in EVENTS.items():
            async with Sse(stack.edge).subscribe(channel, after=at(300, 0)) as events:
                assert await events.take(len(expected)) == [{"channel": channel, **each} for each in expected]
                [id] = await stack.publish(channel, ["appended"])
                assert (await events.next()) == {
                    "type": "message",
                    "channel": channel,
                    "id": id,
                    "data": "appended",
                }
                assert int(id.split("-")[1]) == (int(expected[-1]["id"].split("-")[1]) if expected else 0) + 1
        await stack.retract("kinds", at(341, 2))
        assert (await stack.info("kinds"))["messages"] == 4
        page = await stack.edge.request("GET", route("history", "retracted/é", after=at(364, 2)))
        assert [each["data"] for each in page.json()["messages"]] == ["three", "appended"]
        await stack.edit("large", at(423, 1), "edited")
        assert await stack.stored("large") == ["edited", "appended"]
        assert await messages_of(stack, "u17") == [{"channel": "kinds", **EVENTS["kinds"][3]}]
        assert await remove(stack, "u17") == 1


async def test_stored_version_2_is_read_whole_and_enforced(redis, tmp_path):
    load(redis, STORED_2)
    with Stack(tmp_path, redis=redis, config=(STORED_2 / "rules.toml").read_text()) as stack:
        bodies = ["third", {"new": True}]
        expected = [("message", each) for each in bodies]
        expected += [("edited", bodies[0]), ("retracted", None), ("edited", bodies[1])]
        async with Sse(stack.edge).subscribe("thread", after="0") as events:
            replay = await events.take(5)
        assert [(each.type, each.get("data")) for each in replay] == expected
        assert [each.get("edited") for each in replay[:2]] == [replay[2].id, replay[4].id]
        assert (await stack.writer.request("GET", "/v1/firehose?after=0")).json()["events"] == replay
        for channel, sub, code in [
            ("thread", "spammer", "banned"),
            ("closed", "ann", "locked"),
            ("thread", "stolen", "token_revoked"),
        ]:
            headers = bearer(token(sub=sub, publish=["*"], iat=1_700_000_000))
            refused = await stack.edge.request("POST", route("publish", channel), json=1, headers=headers)
            assert refused.json()["code"] == code
        await stack.edit("thread", replay[0].id, "fourth")
        assert await stack.stored("thread") == ["fourth", bodies[1]]


@pytest.mark.parametrize(
    ("command", "partition"),
    [
        ("writer", 0),
        ("import", 1),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in [("edge", 0), ("export", 0), ("export", 1)]
        ),
    ],
)
def test_a_later_stored_format_is_refused_and_left_alone(command, partition, redis, mover):
    load(redis)
    redis.call("HSET", f"tailrace:{{{partition}}}:meta", "version", 3)

    def contents():
        return {key: redis.call("DUMP", key) for key in redis.call("KEYS", "*")}

    before = contents()
    server = ["--config", STORED / "rules.toml", "--bind", f"127.0.0.1:{free_port()}"]
    words = {"export": [], "import": [EXPORT]}.get(command, server)
    said = mover.run(command, *words, "--redis", redis.url, status=SETUP_FAILED if words is server else 1)
    assert "has format version '3'" in said and "run a newer release" in said
    assert contents() == before


def test_a_later_export_format_is_refused_before_redis_is_touched(redis, mover):
    later = EXPORT.read_bytes().replace(b'"version":1,"patterns":[]', b'"version":3,"patterns":{},"new":1')
    said = mover.run("import", "--redis", redis.url, stdin=later, status=1)
    assert "format version 3" in said and "run a newer release" in said
    assert redis.call("DBSIZE") == 0
