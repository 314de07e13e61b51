"""The release and this code count each other's subscribers."""

import pytest

from tests.support import Sse, eventually

from .release import Release

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

RULES = '[[channels]]\nmatch = "*"\nsubscribe = "anyone"\n'  # the release cannot read the suite's rules


@pytest.mark.parametrize("writer_is_release", [True, False])
async def test_a_writer_counts_the_subscribers_on_edges_of_both_releases(
    tmp_path, build_stack, channel, writer_is_release
):
    release = Release(tmp_path / "release")
    stack = build_stack(config=RULES, writers=1, edges=2)
    for server in [stack.edges[0], stack.writer] if writer_is_release else [stack.edges[0]]:
        assert server.terminate() == 0
        server.env |= release.env
        server.start()

    async def counts_both():
        return (await stack.info(channel))["subscribers"] == 2

    async with Sse(stack.edges[0]).subscribe(channel), Sse(stack.edges[1]).subscribe(channel):
        await eventually(counts_both, "both edges to answer")
