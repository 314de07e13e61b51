"""Finding the outside programs that tests run."""

import functools
import os
import shutil
from pathlib import Path

import pytest


def require(program):
    """The path of `program`. Without it the test is skipped, or fails where CI is set."""
    found = shutil.which(program) or shutil.which(program, path="/usr/sbin:/usr/local/sbin")
    if found is None:
        unavailable(f"{program} is not installed")
    return Path(found)


def unavailable(reason):
    """Skip for a user, but fail in CI, where a skip would hide that nothing was tested."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@functools.cache
def redis_program():
    """TAILRACE_TEST_REDIS_SERVER, to try another version or Valkey; else what `tailrace dev` runs."""
    from tailrace.local.programs import ProgramMissing
    from tailrace.local.redis_server import find_redis

    if chosen := os.environ.get("TAILRACE_TEST_REDIS_SERVER"):
        if found := shutil.which(chosen):
            return Path(found)
        pytest.fail(f"TAILRACE_TEST_REDIS_SERVER names no program: {chosen}", pytrace=False)
    try:
        return find_redis(print)
    except ProgramMissing as missing:
        return unavailable(str(missing))
