"""Export and import at a terminal: which Redis they mean, their progress bars, and stopping them."""

import fcntl
import os
import pty
import signal
import termios
from contextlib import suppress

import pytest

from tests.support import PATIENCE, RedisServer, free_port, unique, wait_until
from tests.support.checkout import EXPORT
from tests.support.terminal import Dev

from .conftest import Mover, flags_of

pytestmark = pytest.mark.anyio
TERMINAL = {"TERM": "xterm"}


def shown_on(terminal):
    shown = b""
    with open(terminal, "rb", buffering=0) as screen, suppress(OSError):  # Linux ends a pty with EIO
        while chunk := screen.read(65536):
            shown += chunk
    return shown


def status_after(child, number):
    child.send_signal(number)
    try:
        return child.wait(PATIENCE)
    finally:
        child.kill()


def test_a_dev_that_is_stopped_is_not_replaced_by_another_redis(tmp_path):
    mover = Mover(tmp_path)
    nobody = {"TAILRACE_REDIS": f"redis://127.0.0.1:{free_port()}"}
    assert "not running from typo" in mover.run("import", EXPORT, "--data", "typo", env=nobody, status=1)
    (tmp_path / ".tailrace").mkdir()
    assert "not running from .tailrace" in mover.run("export", "--prefix", unique(""), status=1)


@pytest.mark.slow
def test_one_dev_is_moved_to_another_by_their_folders(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    here, there = Mover(tmp_path / "a"), Mover(tmp_path / "b")
    with Dev(here.folder, "--no-demo"), Dev(there.folder, "--no-demo"):
        here.run("publish", "news", stdin=b"x" * 100_000)
        here.run("import", "--data", "../b/.tailrace", stdin=here.run("export").encode())
        assert there.run("history", "news") == here.run("history", "news") != ""
        assert "not both" in here.run("export", "--data", ".tailrace", "--redis", "unix:///none", status=2)


async def test_ctrl_c_stops_an_import_that_waits_for_its_pipe(new, mover):
    prefix = unique("")
    with mover.start("import", *flags_of(new), "--prefix", prefix, "--partitions", 1) as child:
        child.stdin.write(EXPORT.read_bytes().splitlines(keepends=True)[0])
        child.stdin.flush()
        wait_until(lambda: new.redis.call("KEYS", f"{prefix}:*:meta"), "the import to begin")
        assert status_after(child, signal.SIGINT) == 130


@pytest.mark.slow
async def test_a_signal_stops_an_export_whose_reader_has_stalled(old, mover):
    channel = unique("all")
    await old.publish(channel, ["x" * 1000] * 300)
    with mover.start("export", *flags_of(old), "--channel", channel) as child:
        wait_until(lambda: any(fcntl.ioctl(child.stdout, termios.FIONREAD, bytes(4))), "its first lines")
        assert status_after(child, signal.SIGTERM) == 143


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_an_export_that_is_stopped_leaves_no_file(mover, tmp_path_factory, number):
    with RedisServer(tmp_path_factory.mktemp("slow") / "redis") as redis:
        redis.call("HSET", "tailrace:{0}:meta", "version", 1, "partitions", 1, "since", 1, "evictions", 0)
        redis.call("EVAL", "for n = 1, 100000 do redis.call('SET', 'tailrace:{0}:h:' .. n, '') end", 0)
        with mover.start("export", "all.ndjson", "--redis", redis.url) as child:
            wait_until(lambda: list(mover.folder.iterdir()), "the export to begin")
            assert status_after(child, number) == 128 + number, child.stderr.read()
    assert not list(mover.folder.iterdir())


@pytest.mark.slow
async def test_a_terminal_gets_a_progress_bar(old, new, mover, channel):
    await old.publish(channel, range(3))
    for title, command in [
        (b"Exporting", ["export", "file", *flags_of(old), "--channel", channel]),
        (b"Importing", ["import", "file", *flags_of(new)]),
    ]:
        ours, theirs = pty.openpty()
        with mover.start(*command, stderr=theirs, env=TERMINAL) as child:
            os.close(theirs)
            shown = shown_on(ours)
        assert child.returncode == 0 and title in shown and b"%" in shown


@pytest.mark.slow
async def test_a_pipe_from_export_to_import_has_one_bar(old, new, mover):
    channel = unique("all")
    await old.publish(channel, ["x" * 1000] * 300)  # more than the pipe holds
    ours, theirs = pty.openpty()
    with (
        mover.start("export", *flags_of(old), "--channel", channel, stderr=theirs, env=TERMINAL) as export,
        mover.start("import", *flags_of(new), stdin=export.stdout, stderr=theirs, env=TERMINAL),
    ):
        os.close(theirs)
        shown = shown_on(ours)
    assert b"Exporting" in shown and b"Importing" not in shown and b"300 new entries" in shown
