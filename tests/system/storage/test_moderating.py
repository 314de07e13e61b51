"""Who still reaches a message when its rule hides it or is gone, when Redis is full, and on Cluster."""

import pytest

from tailrace_shared.streams.scripts import load_script
from tests.support import HttpPoster, eventually, problem, route, run, tailrace, token
from tests.support.acl import PASSWORD, SETUSER, as_user
from tests.support.topologies import RedisCluster

from .watching import rules

pytestmark = pytest.mark.anyio

AUTHORS = 'publish = "token"\nrate_limit = "none"\nauthors_may = ["edit", "retract"]\n'
ANN, MODERATOR = token(sub="ann", publish=["*"]), token(sub="mo", moderate=["*"])


def change(stack, config):
    stack.config_path.write_text(config)
    for server in stack.writer, *stack.edges:
        server.restart()


async def test_a_hidden_message_is_gone_for_its_author_but_not_for_a_moderator(build_stack):
    stack = build_stack(config=rules(c=AUTHORS))
    client = HttpPoster(stack.edge)
    ids = [(await client.post("c:1", number, token=ANN)).id for number in range(4)]
    change(stack, rules(c=AUTHORS + "keep_messages = 1"))
    for credential in ANN, token(sub="bob", publish=["*"]):
        assert (await client.edit("c:1", ids[0], "x", token=credential)).code == "not_found"
        assert (await client.retract("c:1", ids[0], token=credential)).code == "not_found"
    assert problem(await stack.edge.request("GET", route("history", "c:1", id=ids[0]))) == (404, "not_found")
    assert (await client.retract("c:1", ids[1], token=MODERATOR)).type == "ok"
    await stack.retract("c:1", ids[2])
    change(stack, rules(c=AUTHORS))
    assert await stack.stored("c:1") == [0, 3]


async def test_the_backend_alone_reaches_a_channel_whose_rule_is_gone(build_stack, new_place):
    place = new_place()
    stack = build_stack(config=rules(c=AUTHORS), **place.options)
    ids = await stack.publish("c:1", ["kept", "teh", "retracted".ljust(70_000)])
    change(stack, rules(other=""))

    exported = run(tailrace("export", "--redis", stack.redis.url, *place.options["flags"]))
    assert '"kept"' in exported.stdout, exported.stderr
    large = "the".ljust(70_000)
    await stack.edit("c:1", ids[1], large)
    await stack.retract("c:1", ids[2])
    await eventually(lambda: not place.holding("retracted"), "the retracted blob to go")
    assert await stack.stored("c:1") == ["kept", large]
    assert (await stack.history("c:1", server=stack.writer, id=ids[1]))["messages"][0]["data"] == large
    assert (await stack.info("c:1"))["messages"] == 2
    counts = await stack.writer.request("GET", "/v1/counts?channel=c:1&channel=c:unused")
    assert counts.json() == {"counts": {"c:1": 2, "c:unused": 0}}

    assert problem(await stack.post("c:1", json="new")) == (404, "no_rule")
    assert problem(await stack.edge.request("GET", route("history", "c:1", id=ids[0]))) == (404, "no_rule")
    assert (await HttpPoster(stack.edge).retract("c:1", ids[0], token=MODERATOR)).code == "no_rule"
    for _ in "first", "again":
        await stack.erase("c:1")
    assert await stack.stored("c:1") == []
    assert problem(await stack.writer.request("DELETE", route("channels", "c:unused"))) == (404, "no_rule")


@pytest.mark.redis_server
async def test_clients_retractions_are_limited_and_go_on_when_redis_is_full(build_stack):
    stack = build_stack(config=rules(c=AUTHORS) + "[limits]\nretractions_per_minute = 1")
    client = HttpPoster(stack.edge)
    ids = [(await client.post("c:1", number, token=ANN)).id for number in range(4)]
    await stack.edit("c:1", ids[3], "last")
    stack.redis.call("CONFIG", "SET", "maxmemory", 1)
    assert (await client.edit("c:1", ids[3], "x", token=ANN)).code == "storage_full"
    for id, credential in (ids[0], ANN), (ids[1], MODERATOR):
        assert (await client.retract("c:1", id, token=credential)).type == "ok"
        assert (await client.retract("c:1", ids[3], token=credential)).code == "rate_limited"
    await stack.retract("c:1", ids[2])
    assert await stack.stored("c:1") == ["last"]


async def calls_to_count(stack, nodes):
    """How many calls each Redis gets for the counts of 100 channels."""
    channels = [f"c:{number}" for number in range(100)]
    items = [{"channel": channel, "data": 0} for channel in channels[::3]]
    await stack.writer.request("POST", "/v1/publish", json=items)
    for node in nodes:
        node.call("CONFIG", "SET", "slowlog-log-slower-than", 0, "slowlog-max-len", 100_000)
    response = await stack.edge.request("GET", "/v1/counts", params=[("channel", each) for each in channels])
    assert response.json()["counts"] == {each: int(each in channels[::3]) for each in channels}
    sha = load_script("moderation/describe").sha
    return [sum(sha in entry[3] for entry in node.call("SLOWLOG", "GET", -1)) for node in nodes]


@pytest.mark.redis_server
async def test_a_hundred_counts_take_one_call(build_stack):
    stack = build_stack(config=rules(c=""))
    assert await calls_to_count(stack, [stack.redis]) == [1]


@pytest.mark.slow
async def test_on_cluster_counts_take_a_call_a_partition_and_authors_stay_within_the_acl(
    tmp_path, build_stack
):
    with RedisCluster(
        tmp_path, password="administrator", flags=["--user", *SETUSER[2:], "+cluster|slots"]
    ) as cluster:
        cluster.url = as_user(cluster.url)
        stack = build_stack(redis=cluster, config=rules(c=AUTHORS), env={"TAILRACE_REDIS_PASSWORD": PASSWORD})
        assert sum(await calls_to_count(stack, cluster.nodes)) == 16
        client = HttpPoster(stack.edge)
        id = (await client.post("c:mine", "teh", token=ANN)).id
        first, again = [await client.edit("c:mine", id, "the", token=ANN, key="k") for _ in range(2)]
        assert (await stack.history("c:mine", id=id))["messages"][0]["edited"] == first.id == again.id
        assert [(await client.retract("c:mine", id, token=ANN)).type for _ in range(2)] == ["ok", "ok"]
        assert [node.call("ACL", "LOG") for node in cluster.nodes] == [[]] * len(cluster.nodes)
