"""`buffer_bytes`: large bodies that are left unread or unfinished share one bound, and small ones go on."""

import sys
from contextlib import ExitStack

import pytest

from tests.harness import RULES, RawHttp, eventually, problem, route, unique

from .test_memory import BOUND, peak

pytestmark = pytest.mark.anyio

LARGE = b"\x01" * 1_000_000  # 6 MB as JSON, which is more than the kernel takes from us for one socket
# There is room for two.
CONFIG = RULES + '[limits]\nbuffer_bytes = "16MiB"\nstall_seconds = 600'
CLIENTS = 40


@pytest.fixture
def stack(watch, shared_stack, lane):
    return watch(shared_stack(lane=lane, config=CONFIG))


def ask(connections, server, count, *request):
    clients = [connections.enter_context(RawHttp(server)) for _ in range(count)]
    for http in clients:
        http.send(http.request(*request))
    return clients


async def answers(status, request):
    async def answered():
        response = await request()
        return response if response.status_code == status else None

    return await eventually(answered, f"a {status}")


@pytest.mark.parametrize(("name", "query"), [("history", {}), ("poll", {"last": 1})])
async def test_answers_that_nobody_reads(stack, channel, name, query):
    edge, small = stack.edge, unique()
    await answers(201, lambda: stack.post(channel, content=LARGE))
    target = route(name, channel, **query)
    with ExitStack() as connections:
        clients = ask(connections, edge, CLIENTS, "GET", target)
        statuses = [int(http.read_until(b"\r\n").split()[1]) for http in clients]
        assert sorted(statuses) == [200] * 2 + [503] * (CLIENTS - 2)
        refused = await edge.request("GET", target)
        assert problem(refused) == (503, "busy")
        assert int(refused.headers["retry-after"]) > 0
        await stack.publish(small, ["fine"])
        assert '"fine"' in (await edge.request("GET", route(name, small, **query))).text
    assert (await answers(200, lambda: edge.request("GET", target))).text.count("\\u0001") == len(LARGE)
    if sys.platform == "linux":
        assert peak(edge) < BOUND


async def test_polls_that_wait_for_the_same_message_count_as_one(stack, channel):
    (cursor,) = await stack.publish(channel, ["first"])

    async def all_wait():
        return (await stack.info(channel))["subscribers"] == 8

    with ExitStack() as connections:
        clients = ask(connections, stack.edge, 8, "GET", route("poll", channel, after=cursor, timeout=300))
        await eventually(all_wait, "the polls to wait")
        await answers(201, lambda: stack.post(channel, content=LARGE))
        assert [http.read_until(b"\r\n").split()[1] for http in clients] == [b"200"] * 8


async def test_uploads_that_nobody_finishes(stack, channel):
    head = "POST", route("publish", channel), {"Content-Length": 2**20}
    with ExitStack() as connections:
        ask(connections, stack.writer, 20, *head)  # spares, since a probe may hold room when one arrives
        refused = await answers(503, lambda: stack.post(unique(), content=b"x" * 70_000))
        assert problem(refused) == (503, "busy")
        assert (await stack.post(channel, json="small")).status_code == 201
    await answers(201, lambda: stack.post(unique(), content=LARGE))
    assert await stack.stored(channel) == ["small"]
