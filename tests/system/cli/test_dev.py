"""`tailrace dev`: starting, using, stopping, and everything that can be in its way."""

import json
import os
import pty
import signal
import socket
import stat
import subprocess
import sys

import httpx
import pytest

from tailrace import Client, Refused
from tailrace.local.demo_rule import with_demo_rule
from tailrace.local.folder import DevFolder
from tailrace.local.ports import address
from tailrace_shared.config.file import load_config
from tests.support import PATIENCE, RedisServer, clean_environment, require, wait_until
from tests.support.ports import is_listening
from tests.support.programs import redis_program
from tests.support.proxies import HttpProxy
from tests.support.terminal import Dev, Terminal

ANY_PORTS = ["--demo-port", 0, "--writer-port", 0, "--edge-port", 0]


@pytest.fixture(autouse=True)
def _needs_redis():
    redis_program()


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """A dev stack that tests only use, and a second terminal in its folder."""
    folder = tmp_path_factory.mktemp('a "déjà vu" folder')
    redis_program()
    with Dev(folder) as dev:
        yield dev, Terminal(folder)


def stored(terminal, *flags, **options):
    return [json.loads(line)["data"] for line in terminal.run("history", *flags, **options).splitlines()]


def test_the_printed_lines_work_when_pasted(running):
    dev, terminal = running
    require("curl")
    shell = {"shell": True, "cwd": terminal.folder, "env": clean_environment({"no_proxy": "*"})}
    for line in dev.pasted(" publish "), dev.pasted("/v1/publish/"):
        subprocess.run(line, check=True, capture_output=True, timeout=PATIENCE, **shell)
    for line in dev.pasted(" tail "), dev.pasted("/v1/sse/"):
        with subprocess.Popen(f"exec {line}", stdout=subprocess.PIPE, text=True, **shell) as subscriber:
            try:
                hellos = (line for line in subscriber.stdout if "Hello" in line)
                assert '"text"' not in next(hellos) and '"text"' in next(hellos)
            finally:
                subscriber.kill()


def test_a_token_needs_no_set_up(running):
    dev, terminal = running
    token = terminal.run("token", "--sub", "u17", "--publish", "posted").strip()
    with Client(edge=address(dev.edge_ports[0]), token=token) as client:
        client.publish("posted", "x")
        assert client.history("posted").messages[0].sender == "u17"


def test_the_demo_is_printed_first_and_works_beside_the_users_rules_and_secrets(tmp_path):
    (tmp_path / "rules.toml").write_text('[[channels]]\nmatch = "*"\n')
    secrets = {"TAILRACE_TOKEN_SECRET": f"{'n' * 32},{'o' * 32}", "TAILRACE_HOOK_SECRET": f"whsec_{'h' * 32}"}
    with Dev(tmp_path, "--config", "rules.toml", edges=1, env=secrets) as dev:
        demo = address(dev.demo_port)
        assert dev.log.index(demo) == dev.log.index("http://")
        token = httpx.post(f"{demo}/token", trust_env=False).json()["token"]
        with Client(edge=address(dev.edge_ports[0]), token=token) as client:
            client.publish("tailrace-demo:welcome", {"text": "Through the filter"}, event="comment")
            with pytest.raises(Refused, match="looks like spam"):
                client.publish("tailrace-demo:welcome", {"text": "buy now"}, event="comment")
            with pytest.raises(Refused, match="forbidden"):
                client.history("news")
        assert "Through the filter" in httpx.get(demo, trust_env=False).text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_demos_rule_leaves_the_users_as_they_are(tmp_path, encoding):
    own = tmp_path / "rules.toml"
    text = r'''Channels = [{MATCH = "😀\"\\:*", client_events = ["a"], keep_messages = 5}, {match = "*"}]
        limits.message_bytes = "2KiB"'''
    own.write_text(text, encoding, newline="\r\n")
    before, after = load_config(own), load_config(with_demo_rule(DevFolder(tmp_path), own, 9000))
    assert after.rules.all[0].filter_url == "http://127.0.0.1:9000/filter"
    assert (after.rules.all[1:], after.limits) == (before.rules.all, before.limits)
    own.write_text(text.replace('"*"', '"tailrace-demo:*"'), encoding)
    assert load_config(with_demo_rule(DevFolder(tmp_path), own, 9000)).rules.all == load_config(own).rules.all


def test_a_rule_for_one_of_the_demos_channels_still_applies(tmp_path):
    own = tmp_path / "rules.toml"
    own.write_text('channels = [{match = "tailrace-demo:mine"}, {match = "*"}]\ndefaults.dedupe_for = "1h"')
    rules = load_config(with_demo_rule(DevFolder(tmp_path), own, 9000)).rules
    assert [rule.match for rule in rules.all] == ["tailrace-demo:mine", "tailrace-demo:*", "*"]
    assert {(rule.dedupe_for, rule.keep_messages) for rule in rules.all} == {(3_600_000, None)}


def test_channels_sleep_unless_the_redis_is_not_the_folders_own(tmp_path):
    folder, said = DevFolder(tmp_path), []
    rules = load_config(with_demo_rule(folder, path := folder.rules(said.append), 9000)).rules
    assert ([rule.hibernate_after for rule in rules.all], said) == ([60_000, 60_000], [])
    folder.rules(said.append, own_redis=False)
    assert "hibernate_after" in said.pop()
    path.unlink()
    shared = with_demo_rule(folder, folder.rules(said.append, own_redis=False), 9000)
    assert (load_config(shared).soonest_hibernation, said) == (None, [])


EARLIER_RULES = """\
# Channel rules for `tailrace dev`. Edit them, then start it again. The first rule that matches wins.

[[channels]]
match = "*"              # * is the only wildcard
subscribe = "anyone"     # or "token"; covers history too
publish = "token"        # who may post through an edge; or "backend" (nobody), or "anyone"
keep_messages = 10000    # or "all"
keep_for = "forever"     # or a time such as "30d"
"""


def test_the_folders_rules_trim_only_what_the_user_asked_for(tmp_path):
    folder, said = DevFolder(tmp_path), []
    path = folder.rules(said.append)
    (new,) = load_config(path).rules.all
    assert (new.keep_messages, new.keep_for, new.keep_bytes, said) == (None, None, None, [])

    path.write_text(EARLIER_RULES)
    assert load_config(folder.rules(said.append)).rules.all == [new]
    assert "keep_messages" in said.pop()

    path.write_text('[[channels]]\nmatch = "mine"\nkeep_messages = 10000\n' + EARLIER_RULES)
    assert [rule.keep_messages for rule in load_config(folder.rules(said.append)).rules.all] == [10_000, None]
    path.write_text(EARLIER_RULES.replace("10000", "20000"))
    assert load_config(folder.rules(said.append)).rules.of("any").keep_messages == 20_000


def test_secrets_are_private_and_never_printed(running):
    dev, terminal = running
    for name in "api-key", "edge-key", "token-secret", "hook-secret", "redis-password":
        path = terminal.folder / ".tailrace" / name
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert path.read_text().strip() not in dev.log
    with socket.create_connection(("127.0.0.1", dev.ports[-1])) as redis:
        redis.sendall(b"PING\r\n")
        assert redis.recv(100).startswith(b"-NOAUTH")


def test_the_folders_key_goes_only_to_the_dev_stack(running):
    dev, terminal = running
    terminal.run("publish", "keyed", "x", "--writer", f"http://127.0.0.1:{dev.writer_port}/")
    with HttpProxy(dev) as other:
        assert "TAILRACE_API_KEY" in terminal.run("publish", "keyed", "x", "--writer", other.url, status=2)
        terminal.run(
            "publish", "keyed", "x", env={"http_proxy": other.url, "no_proxy": None, "NO_PROXY": None}
        )
        assert other.requests == []


def test_a_second_run_on_the_folder_is_turned_away(running):
    _, terminal = running
    assert "Another `tailrace dev`" in terminal.run("dev", *ANY_PORTS, status=1)
    terminal.run("publish", "undisturbed", "x")


def test_a_busy_port_is_named(running, tmp_path):
    dev, _ = running
    complaint = Terminal(tmp_path).run("dev", *ANY_PORTS, "--edge-port", dev.edge_ports[0], status=1)
    assert f"Port {dev.edge_ports[0]} is in use" in complaint and "--edge-port" in complaint


def test_every_way_of_stopping_ends_everything_and_keeps_the_history(tmp_path):
    terminal = Terminal(tmp_path)
    stops = [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT]
    whole, small = Dev(tmp_path), Dev(tmp_path, "--no-demo", edges=1)
    for turn, (stop, dev) in enumerate(zip(stops, [whole, small, small], strict=True)):
        with dev:
            terminal.run("publish", "news", turn)
            assert stored(terminal, "news") == list(range(turn + 1))
            dev.send_signal(stop)
            assert dev.wait() == 0
            assert not any(map(is_listening, dev.ports))
            assert "Traceback" not in dev.log


def test_it_stops_when_its_terminal_closes_without_a_signal(tmp_path):
    ours, theirs = pty.openpty()
    with Terminal(tmp_path).start("dev", *ANY_PORTS, "--no-demo", stdout=theirs, stderr=theirs) as dev:
        try:
            os.close(theirs)
            with open(ours, "rb") as screen:
                next(line for line in screen if b"/v1/publish/" in line)
                screen.readline()  # the last that it prints
                stack = DevFolder(tmp_path / ".tailrace").running()
            assert dev.wait(PATIENCE) == 0
        finally:
            dev.terminate()
    assert not any(map(is_listening, [stack.writer_port, *stack.edge_ports]))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a child that its parent has died")
def test_even_sigkill_leaves_nothing_behind(tmp_path):
    with Dev(tmp_path, edges=1) as dev:
        dev.send_signal(signal.SIGKILL)
        wait_until(lambda: not any(map(is_listening, dev.ports)), "the children to end")
    assert DevFolder(tmp_path / ".tailrace").running() is None


def test_a_killed_child_is_restarted_while_the_rest_carry_on(tmp_path):
    require("ps")
    terminal = Terminal(tmp_path)
    with Dev(tmp_path, "--no-demo") as dev:
        terminal.run("publish", "news", "before")
        first, second = (f"--bind 127.0.0.1:{port}" for port in dev.edge_ports)
        survivor = dev.child(second)
        for pattern in first, " writer --config", "-server":
            os.kill(dev.child(pattern), signal.SIGKILL)
        terminal.run("publish", "news", "after", "--retry-for", PATIENCE)
        tail = terminal.run("tail", "news", "--after", 0, "--count", 2, "--retry-for", PATIENCE)
        assert [json.loads(line)["data"] for line in tail.splitlines()] == ["before", "after"]
        assert dev.child(second) == survivor
        assert dev.log.count("was started again") == 3


def test_it_takes_the_users_redis_rules_folder_and_key(tmp_path):
    (tmp_path / "rules.toml").write_text('[[channels]]\nmatch = "room:*"\nsubscribe = "anyone"\n')
    key = {"TAILRACE_API_KEY": "a-key-of-my-very-own"}
    flags = ["--config", "rules.toml", "--data", "kept", "--no-demo"]
    with (
        RedisServer(tmp_path / "redis") as redis,
        Dev(tmp_path, "--redis", redis.url, *flags, edges=1, env=key) as dev,
    ):
        terminal = Terminal(tmp_path, {"TAILRACE_DATA": "kept"})
        terminal.run("publish", "room:1", "x", env=key)
        assert stored(terminal, "room:1") == ["x"]
        assert redis.call("DBSIZE") > 0
        assert dev.pasted(" publish ").endswith("publish room:news 'Hello' --data kept")
    assert not {"api-key", "redis", "tailrace.toml"} & {path.name for path in (tmp_path / "kept").iterdir()}


def test_a_bad_rule_file_is_named_once(tmp_path):
    (tmp_path / "rules.toml").write_text('[[channels]]\nmatch = "*"\nkeep_mesages = 1\n')
    complaint = Terminal(tmp_path).run("dev", *ANY_PORTS, "--config", "rules.toml", status=1)
    assert complaint.count("keep_messages") == 1


def test_a_server_that_cannot_start_ends_the_run(tmp_path):
    complaint = Terminal(tmp_path).run("dev", *ANY_PORTS, "--redis", "nonsense", status=1)
    assert "redis://" in complaint and "while starting" in complaint


def test_a_redis_that_is_too_old_is_passed_over_and_the_demo_can_be_left_out(tmp_path):
    old = tmp_path / "redis-server"
    old.write_text("#!/bin/sh\necho 'Redis server v=6.2.14 sha=00000000:0'\n")
    old.chmod(0o755)
    (tmp_path / "valkey-server").symlink_to(redis_program())
    with Dev(tmp_path, "--no-demo", edges=1, env={"PATH": str(tmp_path)}) as dev:
        assert f"Not using {old}: it is version 6.2" in dev.log
        Terminal(tmp_path).run("publish", "news", "x")
        assert not is_listening(dev.demo_port) and str(dev.demo_port) not in dev.log
    assert not (tmp_path / ".tailrace/with-demo.toml").exists()
