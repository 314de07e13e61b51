"""The dashboard, the alert rules and the manual, held to what the servers really export."""

import json
import re
import subprocess
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support import CHECKOUT, Process, WebSocket, eventually, free_port, require
from tests.support.scraping import Scrape

ALERTS = CHECKOUT / "deploy/monitoring/alerts.yaml"
CASES = Path(__file__).with_name("alert_cases.yaml")
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
DASHBOARD = json.loads((CHECKOUT / "deploy/monitoring/dashboard.json").read_text())
QUERIES = [
    re.sub(r"\$(job|instance)\b", ".*", target["expr"]).replace("$__rate_interval", "1m")
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
]


def promtool(*words):
    result = subprocess.run([require("promtool"), *words], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture
def samples(stack):
    return Scrape(stack.edge).samples + Scrape(stack.writer).samples


def test_every_metric_and_label_that_they_use_is_exported(samples):
    variables = [each["query"] for each in DASHBOARD["templating"]["list"] if each["type"] == "query"]
    for query in [*QUERIES, *variables, *(rule["expr"] for rule in RULES)]:
        selectors = re.findall(r"(tailrace_\w+)(\{.*?\})?", query)
        assert selectors, query
        labels = {"job", "instance", "namespace"}  # Prometheus adds these
        for name, matchers in selectors:
            wanted = dict(re.findall(r'(\w+)="(.*?)"', matchers))
            found = [each for each in samples if each.name == name and wanted.items() <= each.labels.items()]
            assert found, f"nothing exports {name}{matchers}"
            labels.update(*(each.labels for each in found))
        for grouping in re.findall(r"\b(?:by|without|on) \((.*?)\)", query):
            assert set(grouping.split(", ")) <= labels, query


def test_every_query_of_the_dashboard_parses(tmp_path):
    rules = [{"record": f"panel:{number}", "expr": query} for number, query in enumerate(QUERIES)]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yaml")


def test_each_alert_fires_when_it_should_and_only_then():
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", CASES)
    assert set(re.findall(r'alertname="(\w+)"', CASES.read_text())) == {rule["alert"] for rule in RULES}


def test_the_manual_says_what_to_do_about_each_alert():
    manual = (CHECKOUT / "docs/run/operations.md").read_text()
    assert re.findall(r"(?m)^\| `(Tailrace\w+)` \|", manual) == [rule["alert"] for rule in RULES]


def test_the_manual_lists_each_metric(samples):
    listed = re.findall(r"(?m)^\| `(tailrace_\w+)` \|", (CHECKOUT / "docs/run/telemetry.md").read_text())
    assert set(listed) == {re.sub(r"_(bucket|sum|count)$", "", each.name) for each in samples}


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_real_prometheus_fills_every_panel(stack, tmp_path, channel):
    targets = [httpx.URL(server.metrics_url).netloc.decode() for server in (stack.writer, *stack.edges)]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "tailrace", "static_configs": [{"targets": targets}]}],
    }
    (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(config))
    port = free_port()
    command = [
        require("prometheus"),
        f"--config.file={tmp_path}/prometheus.yaml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    stack.redis.call("CONFIG", "SET", "maxmemory", "1gb")
    empty = set(QUERIES)
    with Process(command, port=port, log_path=tmp_path / "prometheus.log"):
        async with (
            httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}/api/v1", trust_env=False) as api,
            WebSocket(stack.edge).subscribe(channel) as events,
        ):

            async def all_have_data():
                await stack.publish(channel, ["traffic"])
                await events.next()
                await stack.post("ruleless", json=1)
                for query in list(empty):
                    answer = await api.get("/query", params={"query": query})
                    series = answer.json()["data"]["result"] if answer.is_success else []
                    if any(each["value"][1] != "NaN" for each in series):
                        empty.remove(query)
                return not empty

            async def all_rules_run():
                groups = (await api.get("/rules")).json()["data"]["groups"]
                return [rule["health"] for group in groups for rule in group["rules"]] == ["ok"] * len(RULES)

            await eventually(all_have_data, "every panel to have data", timeout=60)
            await eventually(all_rules_run, "every rule to be evaluated")
