"""`tailrace publish`, `tail` and `history`."""

import json
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest
from click.testing import CliRunner

from tailrace import Draft
from tailrace.cli import main
from tests.support import PATIENCE, free_port, unique
from tests.support.terminal import Terminal

from .reading import HOSTILE, data, records, said


def test_help_and_version(tmp_path):
    terminal = Terminal(tmp_path)
    assert terminal.run("--version") == f"tailrace {version('tailrace')}\n"
    overview = terminal.run("--help")
    assert all(f"\n  {command} " in overview for command in main.commands)
    for command in main.commands.keys() - {"edge", "writer", "doctor", "export", "import", "migrate", "trim"}:
        assert f"Examples:\n    tailrace {command}" in CliRunner().invoke(main, [command, "--help"]).output


@pytest.mark.parametrize(
    "command", [[], ["publish"], ["tail"], ["history"], ["token"], ["retract"], ["firehose"]]
)
def test_help_and_the_clients_commands_load_no_server_code(command):
    words = [sys.executable, "-X", "importtime", "-m", "tailrace", *command, "--help"]
    loaded = set(subprocess.run(words, capture_output=True, text=True, check=True).stderr.split())
    assert "click" in loaded
    assert not loaded & {"quart", "redis", "hiredis", "websockets", "tailrace_edge", "tailrace_writer"}


def test_the_overview_of_commands_does_not_wait_for_the_client():
    words = [sys.executable, "-X", "importtime", "-m", "tailrace", "--help"]
    assert "httpx" not in subprocess.run(words, capture_output=True, text=True, check=True).stderr


def test_publish_tells_json_from_text_from_bytes(terminal, backend, channel):
    [printed] = records(terminal.run("publish", channel, '{"n": 1}', "--event", "e", "--sender", "s"))
    terminal.run("publish", channel, "Hello")
    terminal.run("publish", channel, "42", "--type", "TEXT")
    terminal.run("publish", channel, stdin=b"\xff\0")
    first, *rest = backend.history(channel).messages
    assert printed == {"channel": channel, "id": first.id}
    assert (first.data, first.event, first.sender) == ({"n": 1}, "e", "s")
    assert [message.data for message in rest] == ["Hello", "42", b"\xff\0"]


def test_lines_can_be_published_again_under_one_key(terminal, backend, channel):
    command = ["publish", channel, "--lines", "--key", "import", "--type", "json"]
    complaint = terminal.run(*command, stdin=b"\xef\xbb\xbf1\r\n\r\n{oops\r\n3", status=1)
    assert "line 3" in complaint and "bad_json" in complaint
    terminal.run(*command, stdin=b"1\n\n2\n3\n")
    assert [message.data for message in backend.history(channel).messages] == [1, 2, 3]


def test_publish_says_when_it_stored_nothing(terminal, backend, channel):
    command = ["publish", channel, "text", "--key", "k"]
    [first], notes = said(terminal, *command)
    assert not notes
    backend.erase(channel)
    [again], notes = said(terminal, *command)
    assert again == first | {"repeated": True}
    assert "Not stored again" in notes and "That message has left the channel" in notes


def test_lines_that_the_rule_does_not_keep_are_named(terminal):
    printed, notes = said(terminal, "publish", unique("keep3"), "--lines", stdin=b"1\n2\n3\n4\n5\n")
    assert f"Every line before {printed[2]['id']} has left the channel" in notes


def test_history_pages_as_far_as_asked(terminal, backend, channel):
    ids = [result.id for result in backend.publish_batch(Draft(channel, n) for n in range(1200))]
    assert data(terminal.run("history", channel)) == list(range(1150, 1200))
    assert data(terminal.run("history", channel, "-n", 1100)) == list(range(100, 1200))
    assert data(terminal.run("history", channel, "-n", 1100, "--after", ids[0])) == list(range(1, 1101))
    assert data(terminal.run("history", channel, "--before", ids[2])) == [0, 1]
    assert data(terminal.run("history", channel, "--all")) == list(range(1200))


def test_tail_follows_several_channels_until_interrupted(terminal, backend, channel):
    other = unique()
    backend.publish(channel, "old")
    with terminal.start("tail", channel, other, "--last", 1) as tail:
        try:
            assert data(tail.stdout.readline()) == ["old"]
            backend.publish(other, "new")
            assert json.loads(tail.stdout.readline())["channel"] == other
        finally:
            tail.send_signal(signal.SIGINT)
        assert tail.wait(PATIENCE) == 130
        assert b"Traceback" not in tail.stderr.read()


def test_a_gap_is_shown(terminal, backend):
    channel = unique("keep3")
    first, *_ = backend.publish_batch(Draft(channel, n) for n in range(10))
    gap, message = records(terminal.run("tail", channel, "--after", first.id, "--count", 1))
    assert (gap["type"], gap["missed"], message["data"]) == ("gap", 6, 7)
    assert "gap: 6 missing (trimmed)" in terminal.screen("history", channel, "--after", first.id)


def test_users_text_cannot_drive_the_terminal(terminal, backend, channel):
    backend.publish(channel, HOSTILE + "é😀", event="e\u202e", sender="s\u2066")
    backend.publish(channel, {HOSTILE: 1})
    readable, as_json = terminal.screen("history", channel), terminal.screen("history", channel, "--json")
    for shown in readable, as_json:
        assert [line.isprintable() for line in shown.removesuffix("\n").split("\n")] == [True, True]
    assert r"[e\u202e] <s\u2066> \u001b]0;title" in readable and "é😀" in readable
    assert data(as_json) == [HOSTILE + "é😀", {HOSTILE: 1}]


def test_numbers_keep_every_digit(terminal, channel):
    numbers = f"[{'1234567890' * 3},0.{'1234567890' * 3},1e400]"
    terminal.run("publish", channel, numbers)
    assert numbers in terminal.run("tail", channel, "--after", 0, "--count", 1)
    assert numbers in terminal.screen("history", channel)


def test_a_closed_pipe_ends_it_quietly(terminal, backend, channel):
    backend.publish_batch(Draft(channel, "x" * 1000) for _ in range(500))
    with terminal.start("history", channel, "--all") as history:
        history.stdout.readline()
        history.stdout.close()
        assert (history.wait(PATIENCE), history.stderr.read()) == (141, b"")


@pytest.mark.parametrize(
    ("words", "env", "status", "complaint"),
    [
        (["publish", "unruled", "x"], {}, 1, "no_rule"),
        (["publish", "open:x", "x"], {"TAILRACE_API_KEY": "wrong"}, 1, "unauthorized"),
        (
            ["publish", "open:x", "x"],
            {"TAILRACE_API_KEY": None, "TAILRACE_EDGE": None},
            2,
            "TAILRACE_API_KEY",
        ),
        (["publish", "open:\udcff", "x"], {}, 2, "UTF-8"),
        (["tail", "private:x"], {}, 1, "unauthorized"),
        (["tail", "open:x", "--after", "junk"], {}, 1, "bad_cursor"),
        (["tail", "open:x", "open:y", "--after", "1-1"], {}, 2, "each channel"),
        (["tail", "open:x"], {"TAILRACE_EDGE": "nonsense"}, 2, "http://"),
        (["history", "open:x", "--all", "-n", 1], {}, 2, "--all"),
    ],
)
def test_mistakes_get_a_message_and_a_status(terminal, words, env, status, complaint):
    assert complaint in terminal.run(*words, env=env, status=status)


def test_a_server_that_is_away_is_named(terminal):
    address = f"http://127.0.0.1:{free_port()}"
    assert address in terminal.run("tail", "open:x", "--edge", address, "--retry-for", 0, status=3)
