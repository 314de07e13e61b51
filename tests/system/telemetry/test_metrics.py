"""Each metric moves when what it counts happens, and by as much."""

import asyncio
import json
import os
import signal
import subprocess
from contextlib import AsyncExitStack, ExitStack

import pytest

from tailrace_shared.process.gauges import count_slowly
from tests.support import (
    RULES,
    STREAMS,
    Poll,
    Sse,
    WebSocket,
    eventually,
    problem,
    require,
    route,
    token,
    unique,
)
from tests.support.raw_streams import RawStream
from tests.support.scraping import Scrape, metered, reaches
from tests.support.workers import ESTABLISHED, alive, workers

pytestmark = pytest.mark.anyio


async def at_rest(edge):
    """A scrape once earlier tests' clients are gone."""
    await reaches(edge, 0, "connections")
    return Scrape(edge)


async def test_metrics_are_valid_name_no_channel_and_stay_off_the_public_port(stack, edge, channel):
    async with Sse(edge).subscribe(channel) as events:
        await stack.publish(channel, ["hi"])
        await events.next()
        for server in (edge, stack.writer):
            text = Scrape(server).text
            assert channel.partition(":")[2] not in text
            lint = subprocess.run(
                [require("promtool"), "check", "metrics"], input=text, capture_output=True, text=True
            )
            assert lint.returncode == 0, lint.stderr
            assert problem(await server.request("GET", "/metrics")) == (404, "not_found")
    history = edge.metrics_url.replace("/metrics", route("history", channel))
    assert problem(await edge.request("GET", history)) == (404, "not_found")


@pytest.mark.parametrize("kind", STREAMS, ids=lambda kind: kind.name)
async def test_connections_and_deliveries_are_counted(stack, edge, kind, channel):
    before = await at_rest(edge)
    async with kind(edge).subscribe(channel) as one, kind(edge).subscribe(channel) as other:
        await stack.publish(channel, [1, 2, 3])
        received = await one.take(3) + await other.take(3)
        timed = "delivery_latency_seconds_count"
        await reaches(edge, before(timed) + 3, timed)
        await reaches(edge, lambda held: held >= 1, "channels")
        now = Scrape(edge)
        assert now("connections", transport=kind.name) == now("connections") == 2
    assert now("connects_total", transport=kind.name) - before("connects_total", transport=kind.name) == 2
    assert now("deliveries_total") - before("deliveries_total") == 6
    size = sum(len(json.dumps(event, separators=(",", ":"))) for event in received)
    assert now("delivered_bytes_total") - before("delivered_bytes_total") == size
    assert (await at_rest(edge))("closes_total", reason="client") - before(
        "closes_total", reason="client"
    ) == 2


async def test_a_poll_is_a_connection_until_it_is_answered(stack, edge, channel):
    [first] = await stack.publish(channel, ["old"])
    before = await at_rest(edge)
    waiting = asyncio.create_task(edge.request("GET", route("poll", channel, after=first)))
    await reaches(edge, 1, "connections", transport="poll")
    await stack.publish(channel, ["new"])
    assert len((await waiting).json()["events"]) == 1
    now = await at_rest(edge)
    assert now("closes_total", reason="finished") - before("closes_total", reason="finished") == 1
    assert now("deliveries_total") - before("deliveries_total") == 1


async def test_a_replay_counts_its_gap_and_its_messages(stack, edge, transport_class):
    channel = unique("keep3")
    ids = await stack.publish(channel, range(10))
    before = await at_rest(edge)
    async with transport_class(edge).subscribe(channel, after=ids[0]) as events:
        await events.take(4)
    async with transport_class(edge).subscribe(channel, after="99999999999999-500") as events:
        assert (await events.next()).reason == "reset"
    now = await at_rest(edge)
    for reason in ("trimmed", "reset"):
        assert now("gaps_total", reason=reason) - before("gaps_total", reason=reason) == 1
    assert now("deliveries_total") - before("deliveries_total") == 3


async def test_a_pause_shows_as_latency_and_as_lag(stack, channel):
    edge = stack.edge
    async with WebSocket(edge).subscribe(channel) as events:
        before = Scrape(edge)
        with edge.paused():
            await stack.publish(channel, ["late"])
            await asyncio.sleep(0.5)  # the delay that is to be seen
        await events.next()
        for name in ("delivery_latency_seconds", "event_loop_lag_seconds"):

            def slow(scrape, name=name):
                return scrape(f"{name}_count") - scrape(f"{name}_bucket", le="0.25")

            await eventually(lambda: slow(Scrape(edge)) > slow(before), f"a long time in {name}")


async def test_publishes_and_refusals_are_counted(stack, channel):
    writer, edge = stack.writer, stack.edge
    before, edge_before = Scrape(writer), Scrape(edge)
    for _ in range(2):
        await stack.post(channel, json=1, headers={"Idempotency-Key": "once"})
    batch = [{"channel": channel, "data": 2}, {"channel": "ruleless", "data": 3}]
    await writer.request("POST", "/v1/publish", json=batch)
    await stack.post(channel, json=4, authorized=False)
    await Poll(edge).refusal(route("poll", unique("private")))
    async with WebSocket(edge).open() as events:
        await events.command("subscribe", channel="ruleless")
    now = Scrape(writer)
    for result, count in {"stored": 2, "repeated": 1, "failed": 0}.items():
        assert now("publishes_total", result=result) - before("publishes_total", result=result) == count
    for earlier, later in ((before, now), (edge_before, Scrape(edge))):
        assert later("refusals_total") - earlier("refusals_total") == 2
        for code in ("no_rule", "unauthorized"):
            assert later("refusals_total", code=code) - earlier("refusals_total", code=code) == 1


async def test_a_broken_frame_and_an_expired_token_are_reasons_to_close(stack, edge, channel):
    before = await at_rest(edge)
    with RawStream(edge, "ws", channel) as ws:
        ws.send(b"\x81\x01x")  # not masked
        assert ws.close_code() == 1002
    await reaches(edge, before("closes_total", reason="misbehaved") + 1, "closes_total", reason="misbehaved")
    private = unique("private")
    async with Sse(edge).subscribe(private, token=token(subscribe=[private], expires_in=4)):
        await reaches(edge, before("closes_total", reason="token") + 1, "closes_total", reason="token")


@pytest.mark.slow
async def test_a_reader_that_takes_nothing_is_behind_and_then_stalled(build_stack, lane, channel):
    stack = build_stack(lane=lane, edges=0, config=RULES + "[limits]\nstall_seconds = 4\nconnections = 1")
    edge = metered(stack.add_edge, "--heartbeat", 1)
    with RawStream(edge, "ws", channel):
        assert problem(await edge.request("GET", route("poll", channel))) == (503, "busy")
        assert Scrape(edge)("refusals_total", code="busy") == Scrape(edge)("connection_limit") == 1
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(reaches(edge, 1, "subscribers_behind"))
            for _ in range(8):
                await stack.post(channel, content=b"x" * 2**20)
        await reaches(edge, 1, "closes_total", reason="stalled")
        await reaches(edge, 0, "subscribers_behind")


async def test_files_memory_and_cpu_are_those_of_the_process(stack, channel):
    edge = stack.edge
    await at_rest(edge)
    idle = len(os.listdir(f"/proc/{edge.pid}/fd"))
    with ExitStack() as connections:
        for _ in range(60):
            connections.enter_context(RawStream(edge, "sse", channel))
        await reaches(edge, lambda files: abs(files - idle - 60) < 10, "open_fds")
    await reaches(edge, lambda files: abs(files - idle) < 10, "open_fds")
    await reaches(edge, lambda share: 0 < share <= 1, "cpu_ratio")
    with open(f"/proc/{edge.pid}/limits") as limits, open(f"/proc/{edge.pid}/status") as status:
        assert Scrape(edge)("max_fds") == next(int(row.split()[3]) for row in limits if "open files" in row)
        resident = next(int(row.split()[1]) * 1024 for row in status if row.startswith("VmRSS"))
    assert Scrape(edge)("resident_memory_bytes") == pytest.approx(resident, rel=0.3)


async def test_files_are_counted_in_steps_where_the_kernel_gives_no_count(tmp_path):
    for number in range(2001):
        (tmp_path / str(number)).touch()
    assert await count_slowly(str(tmp_path)) == 2001


@pytest.mark.slow
async def test_redis_filling_up_failing_and_coming_back_is_seen(build_stack, channel):
    stack = build_stack(edges=0, writers=0, redis_flags=["--maxmemory", "64mb"])
    servers = writer, _ = metered(stack.add_writer, wait=False), metered(stack.add_edge, wait=False)
    for server in servers:
        await reaches(server.wait_ready(), 64 * 2**20, "redis_memory_limit_bytes")
        assert (Scrape(server)("redis_up"), Scrape(server)("redis_errors_total")) == (1, 0)
    used = Scrape(writer)("redis_memory_used_bytes")
    stack.redis.call("SETRANGE", "ballast", 8 * 2**20, "x")
    await reaches(writer, lambda now: now > used + 7 * 2**20, "redis_memory_used_bytes")

    stack.redis.kill()
    assert problem(await stack.post(channel, json=1)) == (503, "unavailable")
    assert Scrape(writer)("publishes_total", result="failed") == 1
    for server in servers:
        await reaches(server, 0, "redis_up")
        await reaches(server, lambda errors: errors > 0, "redis_errors_total")
    stack.redis.start()
    for server in servers:
        await reaches(server, 1, "redis_up")


async def test_any_worker_answers_for_all_and_totals_outlast_a_worker(build_stack, channel):
    stack = build_stack(edges=0, config=RULES + "[limits]\nconnections = 100")
    edge = metered(stack.add_edge, "--workers", 2)
    async with AsyncExitStack() as connections:
        clients = []

        async def both_have_clients():
            clients.append(await connections.enter_async_context(WebSocket(edge).subscribe(channel)))
            return len(workers(edge, ESTABLISHED)) == 2

        await eventually(both_have_clients, "a client on each worker")
        await stack.publish(channel, ["to all"])
        for client in clients:
            await client.next()
        await reaches(edge, len(clients), "deliveries_total")
        victim, survivor = workers(edge)
        for frozen in (victim, survivor):  # so the other one must answer
            os.kill(frozen, signal.SIGSTOP)
            now = Scrape(edge)
            os.kill(frozen, signal.SIGCONT)
            assert now("connections") == now("connects_total") == now("deliveries_total") == len(clients)
            assert (now("connection_limit"), now("worker_restarts_total")) == (200, 0)

        os.kill(victim, signal.SIGKILL)
        await reaches(edge, 1, "worker_restarts_total")
        await reaches(edge, 1, "redis_up")
        assert len(alive(edge)) == 3
        left = Scrape(edge)("connections")
        assert 0 < left == (await stack.info(channel))["subscribers"] < len(clients)
        await stack.publish(channel, ["to the rest"])
        await reaches(edge, len(clients) + left, "deliveries_total")
        assert (Scrape(edge)("connects_total"), Scrape(edge)("connection_limit")) == (len(clients), 200)


async def test_a_draining_edge_is_still_scraped(build_stack, channel):
    edge = metered(build_stack(edges=0, writers=0).add_edge, "--drain", 60)
    with ExitStack() as connections:
        for _ in range(60):
            connections.enter_context(RawStream(edge, "ws", channel))
        edge.send_signal(signal.SIGTERM)
        await reaches(edge, lambda closes: closes >= 1, "closes_total", reason="drain")
