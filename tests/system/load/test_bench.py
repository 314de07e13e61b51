"""The benchmark at a tiny scale: its works run, and its meter notices what it must."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from loadtest.bench import report, sizing
from loadtest.bench.catalogue import COMMENTS, PRESENCE, WORKS
from loadtest.bench.loads import over
from loadtest.bench.meter import Meter
from loadtest.bench.results import Series, load
from loadtest.bench.servers import RunError, Stack
from loadtest.bench.targets import LONGER_WORKS, TARGETS
from tests.support.programs import require
from tests.system.load.peer import require_nchan

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def programs():
    for name in ("gcc", "redis-server", "taskset"):
        require(name)


@pytest.mark.parametrize(
    ("work", "server", "deliveries"),
    [
        ("steady", "fast", 400),
        ("sse", "quart", 400),
        ("large", "nchan", 400),
        ("token", "fast", 400),
        ("command", "fast", 400),
        ("resume", "fast", 10_000),
        ("resume", "nchan", 10_000),
        ("same-client", "fast", 400),
        ("same-client", "nchan", 400),
        ("hold", "fast", 5000),
    ],
)
def test_a_work_counts_every_delivery(tmp_path, work, server, deliveries):
    if server == "nchan":
        require_nchan()
    with Stack(server, tmp_path) as stack:
        assert WORKS[work](stack, 0.01)["deliveries"] == deliveries


def test_a_quiet_channel_takes_at_most_1200_bytes_of_redis(tmp_path):
    with Stack("fast", tmp_path) as stack:
        figures = WORKS["memory"](stack, 0.1)
    assert 200 < figures["one"] <= 1200
    assert figures["hundred"] > 100 * 200


@pytest.mark.parametrize(
    ("work", "ratios"),
    [("metrics", 2), ("million", 3), ("flat-connections", 3), ("flat-channels", 3), ("spread", 1)],
)
def test_a_pair_of_stacks_is_compared(tmp_path, work, ratios):
    with Stack("fast", tmp_path) as stack:
        figures = WORKS[work](stack, 0.01)
    assert len([name for name in figures if name.endswith("_ratio") and figures[name] > 0]) == ratios


@pytest.mark.parametrize("work", ["nchan-stream", "nchan-poll", "push-ws", "push-poll"])
def test_a_protocol_is_compared_with_v1(tmp_path, work):
    with Stack("fast", tmp_path) as stack:
        figures = WORKS[work](stack, 0.02)
    assert figures["one_channel_ratio"] > 0 and figures["channels_of_ten_ratio"] > 0


@pytest.mark.parametrize("work", ["load-frames", "load-pages"])
def test_a_load_reaches_the_edge_and_its_bystander_is_timed(tmp_path, work):
    with Stack("fast", tmp_path) as stack:
        figures = WORKS[work](stack, 0.02)
    assert figures["growth_mb"] > (20 if work == "load-frames" else 0)
    assert min(figures["live_ms"], figures["page_ms"], figures["poll_ms"]) > 0
    assert over(figures | {"growth_mb": 401, "live_ms": 1000, "page_ms": 1001}) == [
        "growth_mb is over 400",
        "page_ms is over 1000",
    ]


@pytest.mark.parametrize("work", COMMENTS)
def test_a_cost_of_comments_is_measured(tmp_path, work):
    if work == "firehose":
        require("wrk")
    with Stack("fast", tmp_path) as stack:
        figures = WORKS[work](stack, 0.01)
    rows = [figures[target.figure] for target in LONGER_WORKS if target.work == work]
    assert rows and min(rows) > 0


@pytest.mark.parametrize("work", PRESENCE)
def test_a_cost_of_presence_is_measured(tmp_path, work):
    if work == "signals":
        require("wrk")
    with Stack("fast", tmp_path) as stack:
        figures = WORKS[work](stack, 0.01)
    rows = {target.figure: figures[target.figure] for target in LONGER_WORKS if target.work == work}
    too_fine = "bytes_per_member", "edge_kb"  # changes in resident memory, which so few clients cannot show
    assert min(value for name, value in rows.items() if name not in too_fine) > 0


def test_batches_are_stored(tmp_path):
    require("wrk")
    with Stack("fast", tmp_path) as stack:
        assert WORKS["batch"](stack, 1)["publishes_per_s"] > 0


def test_a_verdict_compares_only_what_one_command_measured(tmp_path):
    require("wrk")
    require_nchan()
    file = tmp_path / "results.json"
    (target,) = [target for target in TARGETS if target.work == "batch"]

    def bench(servers):
        flags = ["batch", "--rounds", "1", "--scale", "0.3", "--results", file, "--servers", servers]
        command = [sys.executable, "-m", "loadtest.bench", *flags]
        return subprocess.check_output(command, text=True, cwd=Path(__file__).parents[3])

    assert "not measured" not in bench("nchan,fast")
    assert target.verdict(load(file)) in ("met", "missed")
    assert "| not measured |" in bench("fast")
    assert target.value(load(file), "nchan") > 0
    assert target.verdict(load(file)) == "from different runs"


def test_varied_publishes_differ_in_channel_and_size(tmp_path):
    require("wrk")
    with Stack("fast", tmp_path) as stack:
        assert WORKS["varied"](stack, 1)["publishes_per_s"] > 0
        pages = [stack.call(stack.sub_port, f"/v1/history/c{n}")["messages"] for n in range(100)]
    assert sum(map(bool, pages)) > 50
    assert len({len(message["data"]["text"]) for page in pages for message in page}) > 50


@pytest.mark.parametrize(
    ("numbers", "complaint"),
    [
        ([0, 2], "2 missing, 2 repeated"),
        ([0, 1], "2 missing, 0 repeated"),
        ([0, 1, 1, 2], "0 missing, 2 repeated"),
        ([0, 2, 1], "0 missing, 4 repeated or out of order"),
    ],
    ids=["lost", "last lost", "repeated", "reordered"],
)
def test_the_meter_notices(tmp_path, numbers, complaint):
    with Stack("fast", tmp_path) as stack:
        stack.start()
        query = stack.resume_query("c0")
        meter = Meter(stack, "c", [stack.request("c0", query=query)] * 2)
        for number in numbers:
            stack.call(stack.pub_port, "/v1/publish/c0", b'"@@%08d:%017d@@"' % (number, time.monotonic_ns()))
        meter.ask("expect 3")
        with pytest.raises(RunError, match=complaint):
            meter.connect()
            meter.idle(5)  # a repeat can make up the count before the last message is read


def test_the_report_judges_each_row_and_keeps_the_rest_of_the_page(tmp_path):
    def series(*costs, failures=()):
        return Series("a machine", 1, [{"server_us_per_delivery": cost} for cost in costs], list(failures))

    results = {
        "steady": {"nchan": series(4), "fast": series(1, 2, 90)},
        "sse": {"nchan": series(4), "fast": series(5)},
        "large": {"nchan": series(4), "fast": series(1, failures=["1 missing"])},
        "varied": {
            server: Series("a machine", 1, [{"publishes_per_s": rate}])
            for server, rate in (("nchan", 10), ("fast", 5))
        },
        "channels": {
            "fast": Series("a machine", 1, [{"server_us_per_delivery": 20, "writer_us_per_delivery": 15}])
        },
        "flat-channels": {"fast": Series("a machine", 1, [{"delivery_ratio": 3}])},
    }
    assert [target.verdict(results) for target in TARGETS[:4]] == ["met", "not measured", "missed", "failed"]
    page = tmp_path / "page.md"
    readme, marked = tmp_path / "README.md", "<!-- {0} -->\nstale\n<!-- /{0} -->\n".format
    page.write_text(f"before\n{marked('results')}{marked('sizing')}after\n")
    readme.write_text(marked("results"))
    report.write(results, page, readme)
    assert "1,000 channels of 10 subscribers, µs | 35 | - |" in readme.read_text()
    text = page.read_text()
    assert text.startswith("before\n") and text.endswith("\nafter\n") and "stale" not in text
    assert "| 4 | 2 | - | 0.5" in text
    assert "| 10 | 5 | - | 0.5x | ≥ 1.5x | missed |".replace("x", "\N{MULTIPLICATION SIGN}") in text
    assert "| - | 20 (35 with the writer) | - |" in text
    assert "against 1,500: ratio of a delivery's CPU | - | 3 | - | - | none | - |" in text
    assert text.count("| Work |") == 1
    assert "<svg" in page.with_suffix(".svg").read_text()


def recorded(**figures):
    return Series("a machine", 1, [figures])


@pytest.mark.parametrize(
    ("ours", "nginx", "verdict"), [(10_000, 90_000, "met"), (4000, 8000, "met"), (9999, 20_000, "missed")]
)
def test_pages_need_the_lesser_of_two_rates(ours, nginx, verdict):
    (target,) = [target for target in TARGETS if target.enough]
    results = {"pages": {"fast": recorded(pages_per_s=ours), "nchan": recorded(pages_per_s=nginx)}}
    assert target.verdict(results) == verdict


def test_sizing_adds_up_every_process_and_guesses_nothing():
    def cpu(unit, *costs):
        return {
            f"{role}_us_per_{unit}": us for role, us in zip(("server", "writer", "redis"), costs, strict=True)
        }

    works = {
        "hold": recorded(
            clients=100_000, idle_percent_of_a_core=7, resident_mb=512, kernel_kb_per_connection=0
        ),
        "visit": recorded(**cpu("visit", 250, 0, 25), writer_mb=512),
        "memory": recorded(ten=0),
        "steady": recorded(kb_per_connection=1),
        "command": recorded(kb_per_connection=1.524288),
        "channels": recorded(**cpu("delivery", 20, 40, 60), kb_per_connection=2.048576),
    }
    *_, large, small, sparse = sizing.costs({work: {"fast": each} for work, each in works.items()}).values()
    assert small == [4.8, 6.6, 9.98, 21.38, 7]
    assert large[:4] == sparse[:4] == [None] * 4
