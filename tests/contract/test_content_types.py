"""A publish to /v1 keeps its Content-Type only where an Nchan subscriber could be told it."""

import pytest

from tests.support import route, unique
from tests.support.stack import RULES

pytestmark = pytest.mark.anyio

NCHAN = RULES + '\n[[locations]]\npath = "/sub/{channel}"\nprotocol = "nchan"\nrole = "subscriber"\n'


@pytest.fixture
def site(watch, shared_stack):
    return watch(shared_stack(config=NCHAN))


async def shown(stack, channel):
    [message] = (await stack.history(channel, server=stack.writer))["messages"]
    return message["data"], message.get("content_type")


@pytest.mark.parametrize(
    ("sent", "body", "data", "kept"),
    [
        ("Application/LD+JSON;v=2", b' {"a": 1}\n', {"a": 1}, "Application/LD+JSON;v=2"),
        ("image/png", b"\xff", "/w==", "image/png"),
        ("text/html; charset=latin-1", b"\xe9", "é", "text/html; charset=utf-8"),
        pytest.param("text/plain; a=" + "x" * 1024, b"hi", "hi", None, id="too long"),
        ("", b"1", 1, None),
    ],
)
async def test_a_site_with_nchan_subscribers_keeps_the_type(site, channel, sent, body, data, kept):
    response = await site.post(channel, content=body, headers={"Content-Type": sent})
    assert response.status_code == 201
    assert await shown(site, channel) == (data, kept)


async def test_a_poster_cannot_choose_the_type(site):
    path = route("publish", channel := unique("guest"))
    response = await site.edge.request("POST", path, content=b"<b>", headers={"Content-Type": "text/html"})
    assert response.status_code == 201
    assert await shown(site, channel) == ("<b>", None)


async def test_any_other_site_keeps_none(stack, channel):
    await stack.post(channel, content=b"<b>", headers={"Content-Type": "text/html"})
    assert await shown(stack, channel) == ("<b>", None)
