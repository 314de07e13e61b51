"""The browsers' own permessage-deflate, in both directions."""

import pytest

from tests.support import unique
from tests.support.deflating import prose
from tests.support.proxy import Proxy

pytestmark = [pytest.mark.anyio, pytest.mark.browser]


@pytest.fixture
def stack(filtered_stack):
    return filtered_stack


class Counting(Proxy):
    up = down = 0

    def on_request(self, connection, data):
        self.up += len(data)
        return data

    def on_reply(self, connection, data):
        self.down += len(data)
        return data


@pytest.mark.firefox
async def test_messages_and_posts_cross_the_network_compressed(stack, open_tab):
    channel, texts = unique("guest"), ["short", prose(400), f"é🙂 {prose(200_000)}", prose(3000)]
    posts = [prose(15_000, seed) for seed in range(1, 5)]  # the client sends larger ones by HTTP
    with Counting(stack.edge) as network:
        tab = await open_tab("ws", url=network.url)
        await tab.follow(channel)
        await stack.publish(channel, texts)
        assert await tab.data(channel, 4) == texts
        for text in posts:
            await tab.post(channel, text)
        assert await tab.data(channel, 8) == texts + posts
        assert await tab.transports_tried() == {"ws"}
        assert network.up < 30_000 and network.down < 130_000
