"""The commands that edit, count and moderate."""

import os
import pty

import pytest

from tailrace import Draft, sign_token
from tests.support import PATIENCE, TOKEN_SECRET, unique
from tests.support.proxies import HttpProxy, canned

from .reading import HOSTILE, data, records, said


def answered(terminal, answer, *words):
    """The exit status and the question, when a person types `answer`."""
    ours, theirs = pty.openpty()
    with open(ours, "wb", buffering=0) as keyboard, terminal.start(*words, stdin=theirs) as child:
        os.close(theirs)
        keyboard.write(answer)
        _, asked = child.communicate(timeout=PATIENCE)
    return child.returncode, asked.decode()


def test_an_edit_is_shown_by_history_and_tail(terminal, backend, channel):
    [posted] = records(
        terminal.run("publish", channel, "tpyo", "--sender", "u1", "--info", '{"name": "Ann"}')
    )
    id = posted["id"]
    [edit] = records(terminal.run("edit", channel, id, stdin=HOSTILE.encode()))
    backend.publish(channel, "last")
    [message] = records(terminal.run("history", channel, "--id", id))
    assert (message["data"], message["info"], message["edited"]) == (HOSTILE, {"name": "Ann"}, edit["id"])
    shown = terminal.screen("tail", channel, "--after", 0, "--count", 2)
    assert r"<u1> (edited) \u001b]0" in shown and rf"-- {id} was edited -- \u001b]0" in shown
    assert shown.replace("\n", "").isprintable()


def test_an_author_and_a_moderator_use_an_edge(terminal, backend):
    thread = unique("thread")
    own, *others = (
        each.id for each in backend.publish_batch(Draft(thread, n, sender=f"u{n}") for n in range(3))
    )
    edge = {"TAILRACE_API_KEY": None, "TAILRACE_WRITER": None}
    author = edge | {"TAILRACE_TOKEN": sign_token(TOKEN_SECRET, sub="u0", publish=thread)}
    terminal.run("edit", thread, own, '{"n": 1}', env=author)
    assert "forbidden" in terminal.run("retract", thread, others[0], env=author, status=1)
    token = terminal.run(
        "token", "--sub", "m", "--moderate", thread, env={"TAILRACE_TOKEN_SECRET": TOKEN_SECRET}
    )
    terminal.run("retract", thread, *others, env=edge | {"TAILRACE_TOKEN": token.strip()})
    assert [message.data for message in backend.history(thread).messages] == [{"n": 1}]
    assert records(terminal.run("counts", thread, env=edge)) == [{"channel": thread, "messages": 1}]


def test_erase_asks_first(terminal, backend, channel):
    backend.publish(channel, "text")
    assert "--yes" in terminal.run("erase", channel, stdin=b"y\n", status=2)
    status, asked = answered(terminal, b"\n", "erase", channel)
    assert status == 1 and "which has 1 message?" in asked
    assert backend.counts(channel) == {channel: 1}
    assert answered(terminal, b"y\n", "erase", channel)[0] == 0
    assert backend.counts(channel) == {channel: 0}
    backend.publish(channel, "text")
    terminal.run("erase", channel, "--yes")
    assert backend.counts(channel) == {channel: 0}


def test_a_senders_messages_are_listed_and_retracted(terminal, backend, channel):
    sender, some = unique("u"), ["--match", channel, "--since", "1d"]
    backend.publish_batch(Draft(channel, n, sender=sender if n else "other") for n in range(3))
    elsewhere = backend.publish(unique(), "spared", sender=sender)
    assert "--yes" in terminal.run("retract", "--sender", sender, *some, status=2)
    assert data(terminal.run("messages", sender, *some)) == [1, 2]
    assert terminal.run("retract", "--sender", sender, *some, "--yes") == "Retracted 2 messages.\n"
    assert backend.counts(channel, elsewhere.channel) == {channel: 1, elsewhere.channel: 1}


def test_a_removal_that_breaks_off_says_how_far_it_got(terminal, stack):
    with HttpProxy(stack.writer) as proxy:
        proxy.faults = [canned(200, b'{"retracted":3,"channels":1}\n', "application/x-ndjson")]
        complaint = terminal.run("retract", "--sender", "u", "--yes", "--writer", proxy.url, status=3)
    assert "Stopped after 3 messages or more" in complaint


def test_bans_are_made_shown_and_lifted(terminal, backend, stack):
    sender = unique("u\u202e")
    terminal.run("ban", sender, "--match", "thread:*", "--for", "7d", "--reason", "Spam\u2066")
    [ban] = records(terminal.run("bans", sender))
    assert ban.pop("until") - ban.pop("since") == 7 * 86_400_000
    assert ban == {"sender": sender, "match": "thread:*", "reason": "Spam\u2066"}
    shown = terminal.screen("bans")
    assert shown.startswith("SENDER") and r"Spam\u2066" in shown and shown.replace("\n", "").isprintable()
    assert "Lifted" in said(terminal, "unban", sender)[1]
    assert "not banned" in terminal.run("bans", sender, status=1)


def test_locks_and_revocations_take_effect(terminal, backend, stack):
    room, sender = unique("room"), unique("u")
    terminal.run("lock", room)
    assert backend.is_locked(room)
    terminal.run("unlock", room)
    assert not backend.is_locked(room)
    token = {"TAILRACE_TOKEN": sign_token(TOKEN_SECRET, sub=sender, subscribe=room)}
    with terminal.start("tail", room, env=token) as tail:
        try:
            assert b"Following" in tail.stderr.readline()
            terminal.run("revoke", sender)
            assert tail.wait(PATIENCE) == 1 and b"token_revoked" in tail.stderr.read()
        finally:
            tail.kill()


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        (["edit", "open:x", "1-1", "text"], 1, "not_found"),
        (["edit", "open:x", "1-1"], 2, "Standard input is empty"),
        (["history", "open:x", "--id", "1-1", "--all"], 2, "--id"),
        (["publish", "open:x", "text", "--info", "{"], 2, "a JSON object"),
        (["retract", "open:x"], 2, "an ID"),
        (["retract", "open:x", "--sender", "u", "--yes"], 2, "use --match"),
        (["retract", "open:x", "1-1", "--since", "1d"], 2, "go with --sender"),
        (["retract", "--sender", "u", "--match", "", "--yes"], 2, "empty"),
        (["ban", "u", "--for", "soon"], 1, "such as"),
        (["webhooks", "--skip"], 2, "NAME"),
    ],
)
def test_mistakes_get_a_message_and_a_status(terminal, words, status, complaint):
    assert complaint in terminal.run(*words, status=status)
