"""The message that is sent end to end, and what it leaves."""

import pytest

from tests.support import API_KEY, RULES, TOKEN_SECRET, RedisServer, Sse, free_port, token, unique, wait_until
from tests.support.doctor import doctor, faults
from tests.support.receivers import HOOK_ENV, Receiver, caught_up, state_when, webhook
from tests.support.terminal import Dev, Terminal


@pytest.fixture
def send(tmp_path):
    def send(stack, *flags, status, **env):
        addresses = {"TAILRACE_EDGE": stack.edge.url, "TAILRACE_WRITER": stack.writer.url}
        terminal = Terminal(tmp_path, addresses | {"TAILRACE_API_KEY": API_KEY})
        [finding] = doctor(terminal, *flags, only=["message"], env=env, status=status)
        return finding

    return send


@pytest.mark.anyio
async def test_it_arrives_and_is_retracted(send, stack, channel):
    assert stack.edge.url in send(stack, "--channel", channel, status=0)["found"]
    info = await stack.info(channel)
    assert info["messages"] == 0 and info["last_id"].endswith("-2")


@pytest.mark.anyio
async def test_a_channel_in_use_is_left_alone(send, stack, channel):
    async with Sse(stack.edge).subscribe(channel):
        assert send(stack, "--channel", channel, status=1)["check"] == "channel"
    full = unique("keep3")
    ids = await stack.publish(full, [1, 2, 3])
    assert send(stack, "--channel", full, status=1)["check"] == "channel"
    assert [(await stack.info(name))["last_id"] for name in (channel, full)] == [None, ids[-1]]


def test_a_private_channel_takes_a_token_or_the_secret(send, stack):
    def flags():
        return ["--channel", unique("private")]

    assert "TAILRACE_TOKEN_SECRET" in send(stack, *flags(), status=1)["fix"]
    send(stack, *flags(), status=0, TAILRACE_TOKEN_SECRET=TOKEN_SECRET)
    send(stack, *flags(), status=0, TAILRACE_TOKEN=token(subscribe=["private:*"]))


def test_each_mistake_gets_its_own_fix(send, stack, channel):
    nobody, flags = f"http://127.0.0.1:{free_port()}", ["--channel", channel, "--retry-for", 0]
    assert 'match = "tailrace:doctor"' in send(stack, status=1)["fix"]
    assert "--skip message" in send(stack, *flags, status=1, TAILRACE_API_KEY=None)["fix"]
    assert "the writer's key" in send(stack, *flags, status=1, TAILRACE_API_KEY="wrong")["fix"]
    assert "check --writer" in send(stack, *flags, status=1, TAILRACE_WRITER=nobody)["fix"]
    assert "check --edge" in send(stack, *flags, status=1, TAILRACE_EDGE=nobody)["fix"]


def test_a_bad_address_is_a_mistake_in_the_command_line(terminal):
    assert "--redis must look like" in terminal.run("doctor", "--skip=message", "--redis=db:6379", status=2)


@pytest.mark.slow
def test_with_the_advised_rule_all_that_it_leaves_expires_even_if_the_message_went_astray(send, build_stack):
    rule = '[[channels]]\nmatch = "tailrace:doctor"\nkeep_for = "1m"\n'
    stack = build_stack(config=rule + RULES)
    astray = stack.add_edge("--prefix", "other")
    before = set(stack.redis.call("KEYS", "tailrace:*"))
    send(stack, status=0, TAILRACE_TOKEN_SECRET=TOKEN_SECRET)
    lost = send(stack, "--edge", astray.url, "--timeout", 3, status=1, TAILRACE_TOKEN_SECRET=TOKEN_SECRET)
    assert lost["check"] == "edge" and "--prefix" in lost["fix"]
    wait_until(lambda: not stack.redis.call("KEYS", "*:purges"), "the sweep to purge the retracted messages")
    left = set(stack.redis.call("KEYS", "tailrace:*")) - before
    assert left and all(0 < stack.redis.call("TTL", key) <= 25 * 3600 + 60 for key in left)
    [stream] = [key for key in left if b":s:" in key]
    assert "a test by" not in str(stack.redis.call("XRANGE", stream, "-", "+"))


@pytest.mark.slow
def test_it_finds_the_dev_stack_and_sends_its_password_nowhere_else(terminal, tmp_path, root):
    with Dev(tmp_path, "--no-demo") as dev:
        files = sorted((tmp_path / ".tailrace").iterdir())
        findings = doctor(terminal, "--root", root, status=0)
        assert f"Redis at 127.0.0.1:{dev.ports[-1]}" in {each["subject"] for each in findings}
        for port, finding in zip(dev.edge_ports, findings[-2:], strict=True):
            assert f"through http://127.0.0.1:{port} " in finding["found"]
        named = f"http://localhost:{dev.edge_ports[0]}"
        [finding] = doctor(terminal, "--edge", named, only=["message"], status=0)
        assert f"through {named} " in finding["found"]
        assert sorted((tmp_path / ".tailrace").iterdir()) == files
    with RedisServer(tmp_path / "redis") as redis, Dev(tmp_path, "--no-demo", "--redis", redis.url):
        findings = doctor(terminal, "--root", root, status=0)
        assert faults(findings) == {"connection": "warn"}


@pytest.mark.anyio
async def test_a_failing_webhook_is_a_warning(build_stack, tmp_path, channel):
    with Receiver() as receiver:
        receiver.reply = (500, b"")
        tables = webhook("site", receiver.url) + webhook("idle", receiver.url, "thread:quiet")
        stack = build_stack(config=RULES + tables, env=HOOK_ENV)
        await stack.publish("thread:a", [1])
        await state_when(stack.writer, lambda found: found["last_error"], "an error")
        await caught_up(stack.writer, "idle")
        flags = ["--edge", stack.edge.url, "--writer", stack.writer.url, "--channel", channel]
        findings = doctor(
            Terminal(tmp_path, {"TAILRACE_API_KEY": API_KEY}), *flags, only=["message"], status=0
        )
    assert faults(findings) == {"site": "warn"}
    assert "status 500" in findings[1]["found"] and findings[2]["check"] == "idle"
