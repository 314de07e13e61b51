"""The release reads what locations store, and takes or refuses an export as a whole."""

import pytest

from tests.support import Sse, route
from tests.support.terminal import Terminal

from .release import Release

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

RULES = '[[channels]]\nmatch = "*"\nsubscribe = "anyone"\n'
LOCATION = """
[[locations]]
path = "/pub/{channel}"
protocol = "push-stream"
role = "publisher"
admin = true
store_messages = false
allow = ["127.0.0.1"]
"""


async def test_the_release_reads_new_labels_marks_and_erasures(tmp_path, build_stack):
    release, stack = Release(tmp_path / "release"), build_stack(config=RULES + LOCATION)
    (rules := tmp_path / "plain.toml").write_text(RULES)
    assert stack.edge.terminate() == 0
    stack.edge.env |= release.env
    stack.edge.command += ["--config", str(rules)]
    stack.edge.start()

    await stack.publish("plain", [1])
    async with Sse(stack.edge).subscribe("marked") as events:
        for method, text, kind in (
            ("POST", "a", "message"),
            ("DELETE", "bye", "deleted"),
            ("POST", "b", "message"),
        ):
            headers = {"Event-Id": "e1", "Event-Type": "error"}
            assert (
                await stack.writer.request(method, "/pub/marked", content=text, headers=headers)
            ).is_success
            assert (await events.next())["type"] == kind
    [message] = (await stack.edge.request("GET", route("history", "marked"))).json()["messages"]
    assert (message["data"], message["event_id"], message["event_type"]) == ("b", "e1", "error")

    ours, theirs = Terminal(tmp_path, {}), Terminal(tmp_path, release.env)
    redis = ["--redis", stack.redis.url]
    export = ours.run("export", *redis).encode()
    assert "format version 2" in theirs.run("import", *redis, "--prefix", "back", stdin=export, status=1)
    assert not stack.redis.call("KEYS", "back:*")
    export = ours.run("export", *redis, "--channel", "plain").encode()
    theirs.run("import", *redis, "--prefix", "back", stdin=export)
    assert stack.redis.call("KEYS", "back:*:s:plain")
