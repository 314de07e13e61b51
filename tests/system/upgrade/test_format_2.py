"""Nothing that the release would misread is stored while one of its processes runs."""

import pytest

from tests.support import eventually, problem, route

from .release import Release

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

RULES = '[[channels]]\nmatch = "*"\nsubscribe = "anyone"\n'  # the release cannot read the suite's rules


def versions(stack):
    return {stack.redis.call("HGET", meta, "version") for meta in stack.redis.call("KEYS", "*:meta")}


@pytest.mark.parametrize("role", ["edge", "writer"])
async def test_the_format_is_raised_once_the_release_has_gone(tmp_path, build_stack, channel, role):
    release, stack = Release(tmp_path / "release"), build_stack(config=RULES)
    [id] = await stack.publish(channel, ["old"])
    earlier = getattr(stack, f"add_{role}")(env=release.env)

    def is_at_work():
        if role == "edge":
            return stack.redis.call("PUBSUB", "NUMSUB", "tailrace:census:0")[1] == 2
        return b" " not in (stack.redis.call("HGET", "tailrace:{0}:sweep", "rules") or b" ")

    await eventually(is_at_work, "the release to show itself")
    for method, path in [
        ("PUT", route("history", channel, id=id)),
        ("PUT", "/v1/bans/u1"),
        ("PUT", route("locks", channel)),
        ("POST", "/v1/revocations/u1"),
    ]:
        refused = await stack.writer.request(method, path, json={} if "history" in path else None)
        assert problem(refused)[:2] == (503, "unavailable")
        assert f"{role} of an earlier release" in refused.json()["detail"]
    assert (versions(stack), await stack.stored(channel)) == ({b"1"}, ["old"])

    earlier.kill()
    await stack.edit(channel, id, "new")
    assert (versions(stack), await stack.stored(channel)) == ({b"2"}, ["new"])
    earlier.launch()
    await eventually(lambda: "has format version '2'" in earlier.log, "the release to refuse the data")
