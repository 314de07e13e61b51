"""Getting what a fresh machine lacks: programs from conda-forge, and a new enough Python."""

import os
import signal
import subprocess
import sys

import pytest

from tailrace.local.programs import ProgramMissing, fetch_program
from tailrace.local.redis_server import find_redis
from tests.support import CHECKOUT, require, wait_until

FETCH = "from tailrace.local.programs import *; print(fetch_program('redis-server', 'redis-server 8.*'))"


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def fetching():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", FETCH], start_new_session=True, **pipes)


def test_path_comes_first(tmp_path, monkeypatch):
    program = tmp_path / "redis-server"
    program.write_text("#!/bin/sh\necho 'Redis server v=7.2.4 sha=00000000:0'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_redis(pytest.fail) == program
    assert not (tmp_path / "cache").exists()


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(ProgramMissing, match=r"redis-server is needed.*`local` extra"):
        fetch_program("redis-server", "redis-server 8.*")


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(ProgramMissing, match="XDG_CACHE_HOME"):
        fetch_program("redis-server", "redis-server 8.*")


@pytest.mark.slow
def test_a_killed_fetch_is_redone_once_by_those_who_come_together(tmp_path):
    with fetching() as killed:
        wait_until(lambda: any(tmp_path.glob("cache/tailrace/programs/*/*")), "files to appear", timeout=120)
        os.killpg(killed.pid, signal.SIGKILL)
    results = [fetch.communicate() for fetch in [fetching() for _ in range(3)]]
    assert sum("Fetching" in errors for _, errors in results) == 1
    [program] = {output.strip() for output, _ in results}
    assert b"v=8." in subprocess.check_output([program, "--version"])


def test_make_names_a_python_that_is_too_old(tmp_path):
    old = tmp_path / "python"
    old.write_text('#!/bin/sh\n[ "$1" = --version ] && echo Python 3.9.2\n')
    old.chmod(0o755)
    command = [require("make"), "run", f"PYTHON={old}", f"VENV={tmp_path}/venv"]
    made = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert made.returncode != 0
    assert "needs Python 3.11 or later" in made.stderr and "3.9.2" in made.stderr
