"""The locustfile, run by locust in processes of its own: importing it here would patch ours for gevent."""

import re
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.support import API_KEY, TOKEN_SECRET, Process, clean_environment, free_port, unique, wait_until

from .spoiling import Spoiling

pytestmark = pytest.mark.slow
LOCUSTFILE = Path(__file__).parents[3] / "loadtest" / "locustfile.py"
BRISK = ["--users", 24, "--spawn-rate", 100, "--channels", 3, "--visit", 1, "--post-rate", 10]
STORMY = ["--storm-every", 1.5, "--storm-pause", 0.4]
HEADLESS = ["--headless", "--only-summary", "--run-time", 5]
ONLY_SSE = ["--users", 6, "--spawn-rate", 100, "--channels", 1, "--storm-every", 0, "SseReader", "Poster"]
ROWS = {(kind, name) for kind in ("connect", "resume", "deliver") for name in ("ws", "sse", "poll")}
ROWS |= {("publish", "writer"), ("publish", "edge"), ("history", "page"), ("catch up", "ws")}


@pytest.fixture
def cluster(watch, shared_stack):
    return watch(shared_stack(lane="fast", edges=2))


@pytest.fixture
def locust(cluster, tmp_path):
    with ExitStack() as cleanup:
        started = []

        def start(*flags, port=None, tokens=True, edges=None):
            env = {
                "TAILRACE_EDGES": edges or ",".join(edge.url for edge in cluster.edges),
                "TAILRACE_WRITER": cluster.writer.url,
                "TAILRACE_API_KEY": API_KEY,
                "TAILRACE_TOKEN_SECRET": TOKEN_SECRET if tokens else None,
                "TAILRACE_LOAD_CHANNEL_PREFIX": unique("room" if tokens else "open"),
            }
            command = [sys.executable, "-m", "locust", "-f", LOCUSTFILE, *flags]
            log_path = tmp_path / f"locust{len(started)}.log"
            started.append(Process(command, port=port, log_path=log_path, env=clean_environment(env)))
            cleanup.callback(started[-1].kill)
            return started[-1].launch()

        yield start


def with_two_workers(locust, *flags, **options):
    port = free_port()
    bind = ["--master-bind-host", "127.0.0.1", "--master-bind-port", port]
    master = locust("--master", *bind, "--expect-workers", 2, *flags, **options)
    join = ["--worker", "--master-host", "127.0.0.1", "--master-port", port]
    return master, [locust(*join, **options) for _ in range(2)]


def assert_passed_with_every_row(process):
    assert process.wait(90) == 0, process.log
    assert re.search(r"PASSED.* [1-9]\d* delivered", process.log)
    assert [row for row in ROWS if not re.search(r"^{} +{} +[1-9]".format(*row), process.log, re.M)] == []
    assert "Traceback" not in process.log


def test_headless(locust):
    assert_passed_with_every_row(locust(*HEADLESS, *BRISK, *STORMY))


def test_master_with_two_workers(locust):
    master, workers = with_two_workers(locust, *HEADLESS, *BRISK, *STORMY)
    assert_passed_with_every_row(master)
    assert [worker.wait() for worker in workers] == [0, 0]


def test_web_ui_shows_latency_and_a_signal_still_gets_a_verdict(locust):
    port = free_port()
    process = locust("--web-host", "127.0.0.1", "--web-port", port, "--autostart", *BRISK, port=port)
    process.wait_ready()
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as ui:

        def timed():
            rows = ui.get("/stats/requests").json()["stats"]
            return {
                row["name"] for row in rows if row["method"] == "deliver" and row["avg_response_time"] > 0
            }

        wait_until(lambda: timed() == {"ws", "sse", "poll"}, "latency on each transport")
        page = ui.get("/").text
    assert "storm_every" in page
    assert API_KEY not in page and TOKEN_SECRET not in page
    assert process.terminate() == 0, process.log
    assert "PASSED" in process.log


@pytest.mark.parametrize(
    ("fault", "status", "verdict"),
    [
        ("none", 0, "PASSED"),
        ("drop", 3, "FAILED: 2 lost ("),
        ("repeat", 3, "FAILED: 2 repeated ("),
        ("swap", 3, "FAILED: 2 reordered ("),
        ("drop_last", 3, "FAILED: 2 lost ("),
    ],
)
def test_a_message_spoiled_for_each_of_two_readers(cluster, locust, fault, status, verdict):
    with Spoiling(cluster.edge, fault) as proxy:
        process = locust(*HEADLESS, "--run-time", 3, "--settle", 3, *ONLY_SSE, edges=proxy.url, tokens=False)
        assert process.wait(90) == status, process.log
    assert verdict in process.log


def test_the_master_fails_when_workers_lose_the_last_message(cluster, locust):
    with Spoiling(cluster.edge, "drop_last") as proxy:
        master, _ = with_two_workers(
            locust, *HEADLESS, "--settle", 3, *ONLY_SSE, edges=proxy.url, tokens=False
        )
        assert master.wait(90) == 3, master.log
    assert "FAILED: 2 lost (" in master.log


def test_a_run_that_delivers_nothing_fails(locust):
    process = locust(*HEADLESS, "--run-time", 1, "--users", 2, "SseReader")
    assert process.wait(90) == 3, process.log
    assert "nothing was delivered" in process.log


def test_a_refusal_is_explained_once_and_counted_in_the_verdict(locust):
    process = locust(*HEADLESS, *ONLY_SSE, "--api-key", "not-the-key", "--channel-prefix", unique("open"))
    process.wait(90)
    assert len(re.findall(r"publish writer: 401 '\w+': '.*key", process.log)) == 1, process.log
    assert re.search(r"delivered; failed requests and connections: [1-9]", process.log)


def test_a_bad_option_is_named(locust):
    process = locust(*HEADLESS, "--channels", 0)
    assert process.wait(90) == 2
    assert "--channels: '0' is not a whole number from 1" in process.log


def test_a_worker_that_leaves_early_fails_the_run(locust):
    master, workers = with_two_workers(locust, "--headless", *BRISK)
    wait_until(lambda: re.search(r"^deliver ", master.log, re.M), "deliveries", 90)
    workers[0].terminate()
    assert master.terminate() == 3, master.log
    assert "1 of the workers gave no account" in master.log


def test_readers_and_posters_outlast_a_killed_edge(locust, build_stack):
    own = build_stack()
    flags = ["--writer", own.writer.url, "--exit-code-on-error", 0, "--storm-every", 0]
    process = locust("--headless", *flags, *BRISK, edges=own.edge.url)
    wait_until(lambda: re.search(r"^deliver ", process.log, re.M), "deliveries", 90)
    own.edge.restart()
    wait_until(lambda: re.search(r"^catch up ", process.log, re.M), "readers to catch up")
    assert process.terminate() == 0, process.log
    assert "PASSED" in process.log
