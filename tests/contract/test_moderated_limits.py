"""A moderator's or a filter's doings do not use up what belongs to the posters."""

import pytest

from tests.support import RULES, Site, route, unique

pytestmark = pytest.mark.anyio


async def test_a_retraction_pushes_no_message_out(stack):
    channel = unique("keep3")
    ids = await stack.publish(channel, "abc")
    await stack.retract(channel, ids[2])
    await stack.publish(channel, "d")
    assert await stack.stored(channel) == ["a", "b", "d"]
    await stack.publish(channel, "ef")
    assert await stack.stored(channel) == ["d", "e", "f"]


async def test_a_filter_outage_does_not_use_up_the_rate_limit(build_stack):
    verdicts = [503, 503, 503, 204]
    with Site(lambda _: (verdicts.pop(0), b"")) as site:
        rule = f"""
            [[channels]]
            match = "once"
            publish = "anyone"
            rate_limit = "1/1h"
            filter_url = "{site.url}"
        """
        edge = build_stack(config=rule + RULES).edge
        statuses = [
            (await edge.request("POST", route("publish", "once"), json=1)).status_code for _ in range(5)
        ]
    assert statuses == [503, 503, 503, 201, 429]
