"""Redis's settings, on real servers."""

import asyncio
import re

import pytest
from msgspec.structs import replace

from tailrace.doctor.redis_servers import examine_redis, judge
from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.streams.diagnosis import Needs, survey
from tests.support import RedisServer, free_port, wait_until
from tests.support.acl import PASSWORD, SETUSER, as_user
from tests.support.doctor import ADVISED, doctor, faults
from tests.support.topologies import Node, RedisCluster, SentinelGroup

pytestmark = pytest.mark.redis_server

CHECKS = ["version", "eviction", "persistence", "memory", "stream-node-max-bytes", "commands"]
TRIALS = [
    "TIME and INFO in a script",
    "a call with 20,000 arguments",
    "a script across slots",
    "a blocking read",
    "Pub/Sub",
    "sharded Pub/Sub",
]


@pytest.fixture
def redis(tmp_path):
    with RedisServer(tmp_path / "redis", flags=ADVISED) as redis:
        yield redis


def problems(url):
    [findings] = asyncio.run(examine_redis(parse_address(url, None), Needs("tailrace", waits=False))).values()
    return [each for each in findings if each.verdict != "ok"]


def test_the_advised_settings_pass_and_nothing_is_written(terminal, redis):
    findings = doctor(terminal, "--redis", redis.url, "--strict", only=["redis"], status=0)
    assert [each["check"] for each in findings] == CHECKS + TRIALS
    commands = {name.removeprefix("cmdstat_") for name in redis.call("INFO", "commandstats")}
    tried = {"eval", "time", "xread", "subscribe", "publish", "spublish"}
    reads = {"info", "config|get", "hget"}
    assert commands <= {*reads, *tried, "ping", "client|setinfo"}  # the last two are the test's
    assert redis.call("INFO")["rdb_changes_since_last_save"] == 0


@pytest.mark.parametrize(
    ("settings", "check", "verdict"),
    [
        (["maxmemory-policy", "volatile-lru"], "eviction", "fail"),
        (["appendonly", "no"], "persistence", "fail"),
        (["appendonly", "no", "save", "3600 1"], "persistence", "warn"),
        (["maxmemory", "0"], "memory", "warn"),
        (["stream-node-max-bytes", "4096"], "stream-node-max-bytes", "warn"),
        (["stream-node-max-bytes", "0"], "stream-node-max-bytes", "warn"),
    ],
)
def test_a_bad_setting_is_found_and_the_printed_fix_mends_it(redis, settings, check, verdict):
    redis.call("CONFIG", "SET", *settings)
    [finding] = problems(redis.url)
    assert (finding.check, finding.verdict) == (check, verdict)
    redis.call(*re.search(r"`(CONFIG SET .*?)`", finding.fix)[1].split())
    assert problems(redis.url) == []


@pytest.mark.parametrize(("share", "verdict"), [(0.87, "warn"), (1.1, "fail")])
def test_a_redis_that_is_filling_up_is_found(redis, share, verdict):
    redis.call("CONFIG", "SET", "appendonly", "no", "save", "3600 1")  # its buffer would come and go
    redis.call("SETRANGE", "ballast", 20 * 2**20, "x")
    redis.call("CONFIG", "SET", "maxmemory", int(redis.call("INFO")["used_memory"] / share))
    assert {each.check: each.verdict for each in problems(redis.url)}["memory"] == verdict


def test_a_snapshot_that_cannot_be_written_is_found(redis, tmp_path):
    (tmp_path / "redis/dump.rdb/in-the-way").mkdir(parents=True)
    redis.call("BGSAVE")
    wait_until(lambda: redis.call("INFO")["rdb_last_bgsave_status"] == "err", "the snapshot to fail")
    assert [(each.check, each.verdict) for each in problems(redis.url)] == [("persistence", "fail")]


def test_an_old_version_fails(redis):
    [report] = asyncio.run(survey(parse_address(redis.url, None), Needs("tailrace", waits=False)))
    old = replace(report, info=report.info | {"redis_version": "6.2.14"})
    assert [each.check for each in judge(old, "single") if each.verdict == "fail"] == ["version"]


def test_without_config_all_but_one_setting_is_still_checked(terminal, redis):
    redis.call(*SETUSER)
    redis.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    env = {"TAILRACE_REDIS": as_user(redis.url), "TAILRACE_REDIS_PASSWORD": PASSWORD}
    findings = doctor(terminal, only=["redis"], env=env, status=1)
    assert faults(findings) == {"eviction": "fail", "stream-node-max-bytes": "warn"}
    assert "CONFIG is not allowed" in findings[CHECKS.index("stream-node-max-bytes")]["found"]


def test_a_redis_that_cannot_be_used_is_one_fault_with_its_cause(redis, tmp_path):
    nobody = f"127.0.0.1:{free_port()}"
    with (
        Node(tmp_path / "locked", password="sesame") as locked,
        Node(tmp_path / "replica", lines=[f"replicaof 127.0.0.1 {redis.port}"]) as replica,
        Node(tmp_path / "sentinel", flags=["--sentinel"]) as sentinel,
    ):
        for url, cause in {
            f"redis://{nobody}": "cannot connect",
            f"redis+sentinel://{nobody}/main": "no Sentinel names a primary",
            redis.url.replace("redis:", "redis+cluster:"): "cluster support disabled",
            locked.url: "NOAUTH",
            locked.url.replace("//", "//:guess@"): "refused the login",
            replica.url: "it is a replica",
            sentinel.url: "sentinel mode",
        }.items():
            [finding] = problems(url)
            assert (finding.check, finding.verdict) == ("connection", "fail")
            assert cause in finding.found and "guess" not in finding.found


@pytest.mark.slow
@pytest.mark.parametrize("topology", [SentinelGroup, RedisCluster])
def test_every_primary_and_replica_is_checked(terminal, tmp_path, topology):
    with topology(tmp_path, flags=ADVISED, password="sesame") as group:
        env = {"TAILRACE_REDIS": group.url, "TAILRACE_REDIS_PASSWORD": "sesame"}
        findings = doctor(terminal, "--strict", only=["redis"], env=env, status=0)
        trials = 3 * (len(TRIALS) - 1) if topology is RedisCluster else len(TRIALS)  # on primaries
        assert len(findings) == len(CHECKS) * len(group.nodes) + trials
        replica = group.nodes[-1]
        replica.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
        [fault] = [each for each in doctor(terminal, only=["redis"], env=env, status=1) if each["fix"]]
        assert (fault["subject"], fault["check"]) == (
            f"Redis replica at 127.0.0.1:{replica.port}",
            "eviction",
        )
