"""A member that joins before its edge has read the revocations."""

import pytest

from tests.support import WebSocket, bearer, token
from tests.support.proxy import Proxy

pytestmark = pytest.mark.anyio

RULES = '[[channels]]\nmatch = "*"\nsubscribe = "anyone"\npresence = "members"\n'


class WithoutRevocations(Proxy):
    refuses = True

    def on_request(self, connection, data):
        """Redis takes the read for one of a key of the wrong type."""
        return data.replace(b"{0}:revocations", b"{0}:placeholder") if self.refuses else data


async def test_it_is_shown_the_list_once_they_are_read(build_stack):
    stack = build_stack(edges=0, config=RULES)
    stack.redis.call("SET", "tailrace:{0}:placeholder", 1)
    with WithoutRevocations(stack.redis) as proxy:
        edge = stack.add_edge("--redis", proxy.url)
        headers = bearer(token(sub="ann", subscribe=["lobby"]))
        async with WebSocket(edge).subscribe("lobby", headers=headers) as events:
            assert "members" not in await events.next()
            proxy.refuses = False
            while not (event := await events.next()).get("members"):
                pass
    assert event.members == [{"sender": "ann"}]
