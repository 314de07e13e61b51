"""Signals and latest channels on a Cluster, as the ACL user of the manual."""

import pytest

from tests.support import WebSocket, eventually, unique
from tests.support.acl import PASSWORD, SETUSER, as_user
from tests.support.fleeting import CONFIG, heard, signal, until
from tests.support.moderating import fresh_token
from tests.support.tokens import bearer
from tests.support.topologies import RedisCluster
from tests.support.witnesses import insist

pytestmark = [pytest.mark.anyio, pytest.mark.slow, pytest.mark.redis_server]


async def test_signals_and_values_go_on_after_a_failover(build_stack, tmp_path):
    user, own = ["--user", *SETUSER[2:], "+cluster|slots"], fresh_token("ann")
    with RedisCluster(tmp_path, password="administrator", flags=user) as cluster:
        cluster.url = as_user(cluster.url)
        env = {"TAILRACE_REDIS_PASSWORD": PASSWORD}
        stack = build_stack(redis=cluster, config=CONFIG, env=env, flags=["--partitions", 1])
        typing, score, ws = unique("typing"), unique("score"), WebSocket(stack.edge)
        async with ws.subscribe(typing, token=own) as signals, ws.subscribe(score) as values:
            for text in "before", "after":

                async def sent(text=text):
                    response = await signal(stack.edge, typing, json=text, headers=bearer(own))
                    return response.status_code != 503 and response

                while (await heard(signals, lambda: eventually(sent, "Redis to answer"))).data != text:
                    pass
                await insist(stack, score, text)
                assert (await until(values, (await stack.info(score))["last_id"]))[-1].data == text
                if text == "before":
                    cluster.failover()
