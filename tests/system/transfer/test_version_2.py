"""Version 2 of the export file stays readable, and bans, locks and revocations hold after a move.

A revocation lasts for good and is in every export, so these tests keep away from the shared stacks.
"""

import io
import json

import pytest
from redis import Redis

from tailrace.transfer.export_file import Reader
from tailrace.transfer.text import BadInput
from tests.support import PATIENCE, RedisServer, Stack, bearer, eventually, route, token
from tests.support.checkout import EXPORT, EXPORT_2

pytestmark = pytest.mark.anyio
FILE = EXPORT_2.read_bytes()


@pytest.fixture
def redis(tmp_path):
    with RedisServer(tmp_path / "redis") as redis:
        yield redis


def restricted(export):
    lines = map(json.loads, export.splitlines())
    return {
        each.get("sender") or each["channel"]
        for each in lines
        if each["type"] in ("ban", "lock", "revocation")
    }


@pytest.mark.redis_server
async def test_version_2_is_read_whole_and_enforced(redis, mover, tmp_path):
    async def refusal(channel, sub):
        headers = bearer(token(sub=sub, publish=["*"], iat=1_700_000_000))
        response = await stack.edge.request("POST", route("publish", channel), json=1, headers=headers)
        return None if response.is_success else response.json()["code"]

    async def is_revoked():
        return await refusal("thread:x", "stolen") == "token_revoked"

    with Stack(tmp_path, redis=redis) as stack:
        said = mover.import_(stack, FILE, blobs=False)
        assert said == "Imported 2 channels, with 6 new entries; also 2 bans, 2 locks, 1 revocation.\n"
        again = mover.export(stack, blobs=False)
        assert sorted(again.splitlines()[:-1]) == sorted(FILE.splitlines()[:-1])
        first, _ = (await stack.history("thread:edited"))["messages"]
        assert (first["data"], first["edited"]) == ({"text": "third try"}, "1700000000400-5")
        assert await refusal("thread:x", "spammer") == await refusal("room:x", "troll") == "banned"
        assert await refusal("thread:closed", "ann") == "locked"
        assert await refusal("thread:x", "troll") is None
        await eventually(is_revoked, "the edge to learn of the revocation")

        for target in "/v1/bans/local", "/v1/bans/spammer", "/v1/locks/thread:local":
            assert (await stack.writer.request("PUT", target)).status_code == 204
        assert "keeps 2 bans and locks that the export lacks" in mover.import_(stack, FILE, blobs=False)
        assert await refusal("room:x", "spammer") == "banned"  # the later ban, on every channel


def test_only_what_bears_on_the_chosen_channels_travels(redis, mover):
    def export(prefix, *words):
        return mover.run("export", "--redis", redis.url, "--prefix", prefix, *words)

    mover.run("import", EXPORT_2, "--redis", redis.url, "--prefix", "whole")
    assert restricted(export("whole", "--channel", "thread:c*")) == {"spammer", "thread:closed", "stolen"}
    mover.run("import", EXPORT_2, "--redis", redis.url, "--prefix", "part", "--channel", "room:1")
    assert restricted(export("part")) == {"troll", "stolen"}


def test_the_stored_format_is_raised_only_if_needed_and_never_beside_an_earlier_release(redis, mover):
    mover.run("import", EXPORT, "--redis", redis.url)
    assert '"version":1' in mover.run("export", "--redis", redis.url)
    with Redis.from_url(redis.url) as client, client.pubsub() as earlier_edge:
        earlier_edge.subscribe("tailrace:census:0")  # which is how such an edge shows itself
        assert earlier_edge.get_message(timeout=PATIENCE)
        for only in "thread:edited", "room:closed":
            said = mover.run("import", EXPORT_2, "--redis", redis.url, "--channel", only, status=1)
            assert "an edge of an earlier release is still running" in said
    assert redis.call("HGET", "tailrace:{0}:meta", "version") == b"1"
    assert redis.call("KEYS", "*thread:edited") == redis.call("KEYS", "*locks") == []


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            b'{"type":"lock","channel":"room:closed"}\n',
            b"",
            "had 5 bans, locks and revocations, and this has 4",
        ),
        (b'"sender":"troll"', b'"sender":""', "line 16: the sender is empty"),
        (
            b'"target":"1700000000100-1"',
            b'"target":"1700000000500-6"',
            "line 7: its target, .* is not an earlier",
        ),
    ],
)
def test_a_damaged_file_is_refused_at_its_line(old, new, cause):
    with pytest.raises(BadInput, match=cause):
        list(Reader(io.StringIO(FILE.replace(old, new).decode())).chunks())
