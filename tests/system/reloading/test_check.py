"""`tailrace check`."""

import re

import pytest
from redis import Redis

from tests.support import unique
from tests.support.terminal import Terminal
from tests.support.topologies import RedisCluster

from .conftest import OPEN

pytestmark = pytest.mark.anyio

CONFIG = """
[defaults]
keep_for = "7d"
[[channels]]
match = "news"
[[channels]]
match = "comments:*"
subscribe = "anyone"
filter_url = "https://user:hunter2@example.com/filter"
"""


def check(folder, config, *flags, **options):
    (folder / "rules.toml").write_text(config)
    return Terminal(folder).run("check", "rules.toml", *flags, **options)


def test_it_explains_a_channels_rule_and_shows_no_url(tmp_path):
    shown = check(tmp_path, CONFIG, "--explain", "comments:1", "--explain", "other")
    assert "is valid: 2 rules" in shown and "hunter2" not in shown
    assert "'comments:1' has rule 2" in shown and "rule 1 (match = 'news') does not match" in shown
    for line in "subscribe +anyone +this rule", r"keep_for +7d +\[defaults\]", "publish +backend +built in":
        assert re.search(line, shown)
    assert "No rule matches 'other'" in shown


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("", "at least one rule"),
        (OPEN + '[[channels]]\nmatch = "private:*"', "can never apply"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=["empty", "shadowed", "nested"],
)
def test_a_bad_file_exits_1_with_the_cause(tmp_path, config, cause):
    assert cause in check(tmp_path, config, status=1)


async def test_it_counts_what_the_file_would_delete_and_writes_nothing(build_stack, tmp_path):
    stack = build_stack(edges=0, config=OPEN)
    first, second = unique("short"), unique("short")
    for channel in first, second, unique("kept"), unique("unruled"):
        ids = await stack.publish(channel, range(10))
        if channel == second:
            await stack.retract(channel, ids[0])
    stack.writer.kill()
    config = '[[channels]]\nmatch = "short:*"\nkeep_messages = 3\n[[channels]]\nmatch = "kept:*"\n'
    with Redis.from_url(stack.redis.url) as redis:
        changes = redis.info("persistence")["rdb_changes_since_last_save"]
        shown = check(tmp_path, config, "--redis", stack.redis.url)
        assert "It would delete 13 messages, hidden at once and deleted after 1d" in shown
        assert "13 in 2 channels under 'short:*'" in shown and "No rule matches 1 stored channel" in shown
        assert "no message" in check(tmp_path, OPEN, "--redis", stack.redis.url)
        assert "nothing under" in check(tmp_path, OPEN, "--redis", stack.redis.url, "--prefix", "x", status=1)
        assert redis.info("persistence")["rdb_changes_since_last_save"] == changes


@pytest.mark.slow
async def test_it_counts_on_every_primary_of_a_cluster(build_stack, tmp_path):
    with RedisCluster(tmp_path) as cluster:
        stack = build_stack(redis=cluster, edges=0, config=OPEN)
        for number in range(30):
            await stack.publish(f"c:{number}", range(3))
        assert "60 in 30 channels" in check(tmp_path, OPEN + "keep_messages = 1", "--redis", cluster.url)
