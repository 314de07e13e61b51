"""Servers with a metrics port each, read as Prometheus would read them."""

import httpx
from prometheus_client.parser import text_string_to_metric_families

from .ports import free_port
from .waiting import PATIENCE, eventually


def metered(add, *flags, **options):
    """`add` is a stack's `add_edge` or `add_writer`."""
    port = free_port()
    server = add("--metrics-bind", f"127.0.0.1:{port}", *flags, **options)
    server.metrics_url = f"http://127.0.0.1:{port}/metrics"
    return server


class Scrape:
    def __init__(self, server):
        response = httpx.get(server.metrics_url, timeout=PATIENCE, trust_env=False, verify=False)
        assert response.status_code == 200
        assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
        self.text = response.text
        self.samples = [s for family in text_string_to_metric_families(self.text) for s in family.samples]

    def __call__(self, name, **labels):
        """The sum of a metric's series that have these labels. There must be one."""
        found = [
            s.value
            for s in self.samples
            if s.name == f"tailrace_{name}" and labels.items() <= s.labels.items()
        ]
        assert found, f"no {name} with {labels}"
        return sum(found)


async def reaches(server, wanted, name, **labels):
    """Wait until a metric has the value `wanted`, or passes it if it is a function."""
    passes = wanted if callable(wanted) else lambda value: value == wanted
    try:
        await eventually(lambda: passes(Scrape(server)(name, **labels)), f"{name} {labels} to be {wanted}")
    except TimeoutError as error:
        error.add_note(f"it is {Scrape(server)(name, **labels)}")
        raise
