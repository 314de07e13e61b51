"""`tailrace firehose` and `webhooks`."""

import json
import signal

import pytest

from tailrace import Draft
from tests.support import PATIENCE, RULES, unique, wait_until
from tests.support.proxies import HttpProxy, canned
from tests.support.receivers import HOOK_ENV, Receiver, webhook

from .reading import records, said


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def stack(watch, shared_stack, receiver):
    return watch(shared_stack(config=RULES + webhook("site", receiver.url), env=HOOK_ENV))


def test_the_firehose_says_where_to_go_on_from(terminal, backend):
    thread = unique("thread")
    with terminal.start("firehose", "--match", thread) as firehose:
        try:
            assert b"Following" in firehose.stderr.readline()
        finally:
            firehose.send_signal(signal.SIGINT)
        assert firehose.wait(PATIENCE) == 130
        notes = firehose.stderr.read().decode()
    backend.publish_batch(Draft(thread, n) for n in range(4))
    for expected in [0, 1, 2], [3]:
        after = ["--after", notes.split()[-1]]
        events, notes = said(terminal, "firehose", "--match", thread, *after, "--count", len(expected))
        assert [event["data"] for event in events] == expected


def test_a_gap_of_no_channel_is_shown(terminal, stack):
    gap = {"type": "gap", "channel": None, "id": None, "reason": "trimmed", "missed": None}
    with HttpProxy(stack.writer) as proxy:
        proxy.faults = [
            canned(200, json.dumps({"events": [gap], "cursor": "c"}).encode(), "application/json")
        ]
        shown = terminal.screen("firehose", "--count", 1, "--writer", proxy.url)
    assert shown == "-- gap: events of any channel may be missing (trimmed) --\n"


def test_a_failing_webhook_is_shown_skipped_and_rewound(terminal, backend, receiver):
    thread = unique("thread")
    wait_until(lambda: not backend.webhooks()[0].lag, "the webhook to catch up")
    assert "nothing to skip" in terminal.run("webhooks", "site", "--skip", status=1)
    receiver.reply = (500, b"")
    backend.publish(thread, "poison")
    wait_until(lambda: backend.webhooks()[0].skip_to, "the failure")
    head, row = terminal.screen("webhooks").splitlines()
    assert row.startswith("site") and "500" in row[head.index("LAST ERROR") :]
    _, notes = said(terminal, "webhooks", "site", "--skip")
    [state] = records(terminal.run("webhooks", "site"))
    assert (state["lag"], state["last_error"]) == (0, None)
    receiver.reply = (204, b"")
    terminal.run("webhooks", "site", *notes.split()[-2:])
    wait_until(lambda: "poison" in receiver.data(), "the repeat")
    assert "no webhook" in terminal.run("webhooks", "other", status=1)
