"""Waiting on a condition, so that no test has to guess how long to sleep."""

import inspect
import time

import anyio

PATIENCE = 30  # seconds; only a failing test waits this long, so it can allow for a busy machine
_INTERVAL = 0.02


def wait_until(condition, what, timeout=PATIENCE):
    """Block until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(_INTERVAL)
    return value


async def eventually(condition, what, timeout=PATIENCE):
    """`wait_until` for async tests: other tasks keep running, and `condition` may be async."""
    with anyio.move_on_after(timeout):
        while True:
            value = condition()
            if inspect.isawaitable(value):
                value = await value
            if value:
                return value
            await anyio.sleep(_INTERVAL)
    raise TimeoutError(f"waited {timeout} s for {what}")
