"""An edge's memory does not grow with the subscribers to a large message, or with how many such there are."""

import resource
import sys
from contextlib import ExitStack

import pytest

from tests.support import RULES, RawHttp, WebSocket, route, unique
from tests.support.memory import BOUND, peak
from tests.support.raw_streams import HANDSHAKE
from tests.support.scraping import metered, reaches

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
]

CONFIG = RULES + '[limits]\nmessage_bytes = "4MiB"\nstall_seconds = 600\n'
BODY = "x" * (4 * 2**20 - 5) + "END"


@pytest.fixture(autouse=True)
def _many_files():
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(usual[0], 4096), usual[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, usual)


def subscribe(edge, name, channel, after, *more):
    """It reads nothing, not even the response's head."""
    target = route(name, channel=channel, after=after, timeout=300 if name == "poll" else None)
    target += "".join(f"&channel={other}&after=0" for other in more)
    stream = RawHttp(edge)
    stream.send(stream.request("GET", target, HANDSHAKE if name == "ws" else None))
    return stream


def read_bodies(stream, count=1):
    """Returns how many bytes that took."""
    seen, tail = 0, b""
    while count:
        chunk = stream.socket.recv(2**20)
        assert chunk
        seen, tail = seen + len(chunk), tail[-2:] + chunk
        count -= tail.count(b"END")
    return seen


@pytest.mark.parametrize("when", ["live", "resuming"])
async def test_1000_subscribers_to_4_mib_do_not_cost_1000_copies(build_stack, new_place, lane, channel, when):
    stack = build_stack(fresh=True, lane=lane, config=CONFIG, edges=0, **new_place().options)
    edge, quiet = metered(stack.add_edge), unique()
    [cursor] = await stack.publish(channel, ["first"])
    if when == "resuming":
        await stack.publish(channel, [BODY])
    with ExitStack() as connections:
        streams = [
            connections.enter_context(subscribe(edge, name, channel, cursor, *more))
            for _ in range(125)
            for name in ("ws", "sse", "iframe", "poll")
            for more in ((), (quiet,))
        ]
        if when == "live":
            await reaches(edge, 1000, "connections")
            await stack.publish(channel, [BODY])
        assert min(map(read_bodies, streams)) > len(BODY)
    # Quart's lane has a task, buffers and a parser for each connection.
    assert peak(stack.edge) < (BOUND if lane == "fast" else 2 * BOUND)


async def test_stalled_clients_are_closed_when_they_hold_all_of_blob_bytes(build_stack, new_place, lane):
    stack = build_stack(
        fresh=True, lane=lane, config=CONFIG + 'blob_bytes = "40MiB"', edges=0, **new_place().options
    )
    edge, channels, other = metered(stack.add_edge), [unique() for _ in range(30)], unique()
    for name in channels:
        await stack.publish(name, [BODY, BODY])
    with ExitStack() as connections:
        for name in channels:
            connections.enter_context(subscribe(edge, "sse", name, "0"))
        async with WebSocket(edge).subscribe(other) as bystander:
            await reaches(edge, lambda count: count > 0, "closes_total", reason="evicted")
            for data in "small", BODY:
                assert await stack.publish(other, [data]) == [(await bystander.next()).id]
    async with WebSocket(edge).subscribe(channels[0], after="0") as resumed:
        assert await resumed.data(2) == [BODY, BODY]
    assert peak(edge) < BOUND + 40 * 2**20 < 2 * len(channels) * len(BODY)
