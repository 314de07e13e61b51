"""`channels`, `senders`, `status`, `rule` and `hidden`."""

import pytest

from tailrace import Client
from tests.support import token, unique, wait_until
from tests.support.inside import on_the_bus

from .reading import records


@pytest.fixture
def stack(stack):
    return on_the_bus(stack)


def test_channels(terminal, backend):
    stem = unique()
    id = backend.publish(f"{stem}:\u202ea", 1).id
    backend.publish(f"{stem}:b", 1)
    listed = {"channel": f"{stem}:\u202ea", "messages": 1, "last_id": id}
    assert records(terminal.run("channels", f"{stem}:*a")) == [listed]
    assert len(records(terminal.run("channels", f"{stem}:*", "--limit", 1))) == 1
    assert terminal.screen("channels", f"{stem}:*a").endswith(f" 1  {stem}:\\u202ea\n")
    assert terminal.run("channels", stem) == ""


def test_senders(terminal, stack):
    stem, channel = unique("who"), unique() + "\u202e"
    name, shown = f"{stem}\u202e", f"{stem}\\u202e"
    with Client(edge=stack.edge.url, token=token(sub=name)) as client, client.subscribe(channel):
        assert records(terminal.run("senders", "--match", f"{stem}*")) == [{"sender": name, "connections": 1}]
        assert terminal.screen("senders", "--match", f"{stem}*", "-n", 1).endswith(f" 1  {shown}\n")
        assert records(terminal.run("senders", name)) == [
            {"sender": name, "connections": 1, "channels": [channel], "banned": False}
        ]
        assert terminal.screen("senders", name) == f"{shown}: 1 connection\n  {channel[:-1]}\\u202e\n"
    assert "give no SENDER" in terminal.run("senders", name, "-n", 1, status=2)


def test_status_rule_and_hidden(terminal, backend, stack):
    (status,) = records(terminal.run("status"))
    assert [len(status[part]) for part in ("edges", "writers", "redis")] == [2, 1, 1]
    screen = terminal.screen("status")
    assert screen.count(status["edges"][0]["config"]) == 3 and f":{stack.redis.port}" in screen

    assert records(terminal.run("rule", "keep3:a"))[0]["rule"] == {"number": 2, "match": "keep3:*"}
    screen = terminal.screen("rule", "keep3:a")
    assert screen.startswith("rule 1 (open:*) does not match\nrule 2 (keep3:*) matches\n")
    assert ["keep_messages", "3", "rule"] in map(str.split, screen.splitlines())
    assert "No rule matches" in terminal.run("rule", "unruled", status=1)

    wait_until(lambda: backend.hidden() == [], "the first sweep")
    assert terminal.run("hidden") == ""
