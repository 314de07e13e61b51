"""A large audience is served with `io_submit`, or with `send` where that is refused."""

from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from tailrace_shared.http.broadcast import LEAST_BATCH
from tailrace_shared.http.serving.aio import batcher
from tests.support import Sse, clean_environment, run, tailrace
from tests.support.programs import unavailable

pytestmark = pytest.mark.anyio

REFUSING = {"PYTHONPATH": str(Path(__file__).with_name("refusing"))}


@pytest.mark.parametrize("refused", [False, True])
async def test_everyone_is_served_and_doctor_says_how(build_stack, channel, refused):
    if batcher() is None:
        unavailable("needs io_submit, which this system refuses")
    env, stack = REFUSING if refused else {}, build_stack(edges=0)
    edge = stack.add_edge(env=env)
    async with AsyncExitStack() as connections:
        audience = [
            await connections.enter_async_context(Sse(edge).subscribe(channel)) for _ in range(LEAST_BATCH)
        ]
        await stack.publish(channel, ["news"])
        assert {(await each.next()).data for each in audience} == {"news"}
    assert ("[aio]" in Path(f"/proc/{edge.pid}/maps").read_text()) != refused
    assert ("io_setup: Operation not permitted" in edge.log) == refused
    said = run(tailrace("doctor", "--skip=redis", "--skip=message"), env=clean_environment(env)).stdout
    assert ("plain send" in said, "batched, with io_submit" in said) == (refused, not refused)
