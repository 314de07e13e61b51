"""`signal`, `presence`, and what `tail` shows of both."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tailrace import Client, Presence, Signal
from tests.support import PATIENCE, unique, wait_until
from tests.support.lively import LIVELY_RULES, member_token

from .reading import HOSTILE, records


@pytest.fixture
def stack(watch, shared_stack):
    return watch(shared_stack(config=LIVELY_RULES))


def test_signal_and_presence(terminal, stack):
    channel = unique("party")
    as_bob = {"TAILRACE_API_KEY": None, "TAILRACE_WRITER": None, "TAILRACE_TOKEN": member_token("bob")}
    with (
        Client(edge=stack.edge.url, token=member_token("ann\u202e")) as ann,
        ann.subscribe(channel, presence=True, signals=True) as events,
    ):
        next(event for event in events if isinstance(event, Presence) and event.count)
        member = {"sender": "ann\u202e", "info": {"name": "ann\u202e"}}
        assert records(terminal.run("presence", channel)) == [
            {"channel": channel, "count": 1, "members": [member]}
        ]
        assert terminal.screen("presence", channel) == '1 here\n  ann\\u202e  {"name": "ann\\u202e"}\n'
        signals = ((each.event, each.sender, each.data) for each in events if isinstance(each, Signal))
        terminal.run("signal", channel, "typing", env=as_bob)
        assert next(signals) == ("typing", "bob", None)
        terminal.run("signal", channel, "pointer", "-", "--sender", "site", stdin=b'{"x": 1}')
        assert next(signals) == ("pointer", "site", {"x": 1})
    assert "forbidden" in terminal.run("signal", channel, "pointer", env=as_bob, status=1)


def test_tail_shows_both_to_a_person_and_to_a_program_that_asks(terminal, backend):
    channel = unique("party")
    tail = ("tail", channel, "--count", 1)
    terminal.env["TAILRACE_TOKEN"] = member_token("person")
    with (
        ThreadPoolExecutor() as pool,
        terminal.start(*tail, env={"TAILRACE_TOKEN": member_token("plain")}) as plain,
        terminal.start(
            *tail, "--presence", "--signals", env={"TAILRACE_TOKEN": member_token("asking")}
        ) as asking,
    ):
        screen = pool.submit(terminal.screen, *tail)
        try:
            wait_until(lambda: backend.presence(channel).count == 3, "all three")
            # Two rounds of news, so that the first has reached all three before they end.
            next(line for line in asking.stdout if json.loads(line)["count"] == 3)
            with terminal.start(*tail, env={"TAILRACE_TOKEN": member_token("late")}) as late:
                try:
                    next(line for line in asking.stdout if json.loads(line)["count"] == 4)
                finally:
                    late.kill()
            backend.signal(channel, "typing", HOSTILE, sender="u1")
            next(line for line in asking.stdout if json.loads(line)["type"] == "signal")
        finally:
            backend.publish(channel, "last")
        assert [each["type"] for each in records(plain.communicate(timeout=PATIENCE)[0])] == ["message"]
        shown = screen.result(PATIENCE)
    assert re.search("-- [34] here: .*person", shown) and r"-- signal: typing -- <u1> \u001b]0" in shown
    assert shown.replace("\n", "").isprintable()
