"""What Tailrace needs is tried on a real Redis, behind an ACL or a proxy that refuses some of it."""

import asyncio
import re
from urllib.parse import quote

import pytest

from tailrace.doctor.redis_servers import examine_redis
from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.streams.diagnosis import COMMANDS, Needs
from tests.support import RedisServer, free_port, wait_until
from tests.support.acl import PASSWORD, SETUSER, as_user
from tests.support.doctor import ADVISED, doctor, faults
from tests.support.proxies import RedisProxy
from tests.support.topologies import SLOTS, Node


@pytest.fixture
def redis(tmp_path):
    with RedisServer(tmp_path / "redis", flags=ADVISED) as redis:
        redis.call(*SETUSER, "+config|get")
        yield redis


def findings(url):
    url = url.replace("://", f"://tailrace:{quote(PASSWORD, safe='')}@")
    [found] = asyncio.run(examine_redis(parse_address(url, None), Needs("tailrace", waits=False))).values()
    return found


def problems(url):
    return [each for each in findings(url) if each.verdict != "ok"]


def test_it_asks_for_the_acl_of_the_manual():
    assert set(COMMANDS) == {word[1:] for word in SETUSER if word[0] == "+"}


@pytest.mark.redis_server
def test_each_missing_command_is_found_and_the_printed_fix_mends_it(redis):
    for name in COMMANDS.keys() - {"info"}:  # without which it gets no report at all
        redis.call("ACL", "SETUSER", "tailrace", f"-{name}")
        [finding] = problems(redis.url)
        assert (finding.check, finding.verdict) == ("commands", "fail")
        assert re.search("`(.*)`", finding.fix)[1] == f"+{name}"
        redis.call("ACL", "SETUSER", "tailrace", f"+{name}")
    assert problems(redis.url) == []


def test_the_prefix_the_database_and_waiting_for_replicas_count(terminal, redis):
    def found(status, *flags, path=""):
        env = {"TAILRACE_REDIS": as_user(redis.url) + path, "TAILRACE_REDIS_PASSWORD": PASSWORD}
        all = doctor(terminal, *flags, only=["redis"], env=env, status=status)
        assert faults(all) == ({"commands": "fail"} if status else {})
        return next(each["found"] for each in all if each["check"] == "commands")

    assert found(1, "--wait-replicas", "1", path="/2") == "not allowed: select, wait"
    assert "NOPERM" in found(1, "--prefix", "other")
    redis.call("ACL", "SETUSER", "tailrace", "~other:*")
    assert found(1, "--prefix", "other") == "not allowed: publish, subscribe, spublish, ssubscribe"
    redis.call("ACL", "SETUSER", "tailrace", "&other:*")
    found(0, "--prefix", "other")


@pytest.mark.redis_server
def test_a_command_that_was_renamed_away_is_found(tmp_path):
    with RedisServer(tmp_path, flags=[*ADVISED, "--rename-command", "SCAN", ""]) as redis:
        redis.call("ACL", "SETUSER", "tailrace", "on", f">{PASSWORD}", "~*", "&*", "+@all")
        assert [each.found for each in problems(redis.url)] == ["not allowed: scan"]


@pytest.mark.parametrize(
    ("refused", "check", "verdict"),
    [
        (rb"call\('TIME'", "TIME and INFO in a script", "fail"),
        (rb"call\('INFO'", "TIME and INFO in a script", "fail"),
        (rb"^\*([4-9]\d{3}|\d{5,})\r", "a call with 20,000 arguments", "fail"),
        (rb"call\('SPUBLISH'", "sharded Pub/Sub", "warn"),
        (rb"\nBLOCK\r", "a blocking read", "fail"),
        (rb"\nSUBSCRIBE\r", "Pub/Sub", "fail"),
    ],
)
def test_what_a_services_proxy_refuses_is_named(redis, refused, check, verdict):
    with RedisProxy(redis) as proxy:
        proxy.refuse = refused
        assert [(each.check, each.verdict) for each in problems(proxy.url)] == [(check, verdict)]


def test_shards_behind_one_endpoint_are_noted_and_pass(tmp_path):
    lines = ["cluster-enabled yes", f"cluster-port {free_port()}"]
    with Node(tmp_path, lines=lines, flags=ADVISED) as node, RedisProxy(node) as proxy:
        proxy.disguise = {b"_mode:cluster": b"_mode:proxied"}
        node.call(*SETUSER, "+config|get")
        node.call("CLUSTER", "ADDSLOTSRANGE", 0, SLOTS - 1)
        wait_until(lambda: node.info("CLUSTER", "INFO")["cluster_state"] == "ok", "the cluster")
        assert problems(proxy.url) == []
        assert {each.check: each.found for each in findings(proxy.url)}["a script across slots"].startswith(
            "refused"
        )
