"""Where a subscriber starts, and that the IDs it is given resume exactly."""

import re
import time
from email.utils import formatdate

import pytest

from tailrace_shared.model import nchan_ids
from tailrace_shared.model.positions import Position
from tests.support import unique

from .clients import EVENTSOURCE, MULTIPART, WITH_IDS, echo, eventsource, publish, stream

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("client", WITH_IDS)
@pytest.mark.parametrize("count", [1, 3])
async def test_every_id_resumes_exactly_on_another_edge(stack, client, count):
    channels = [unique() for _ in range(count)]
    path, bodies = "/sub/" + ",".join(channels), [b"one", b"two\nlines", b"", b"x" * 70_000]
    await publish(stack, channels[0], *bodies[:2])
    async with client(stack.edge, path) as take:
        got = [await take(), await take()]
        await publish(stack, channels[-1], *bodies[2:])
        got += [await take(), await take()]
    assert [body for _, body in got] == bodies
    shapes = [r"\d+:\d+"] * 4 if count == 1 else [r"\d+:\[\d+\],\d+,\d+"] * 2 + [r"\d+:\d+,\d+,\[\d+\]"] * 2
    assert all(re.fullmatch(shape, id) for shape, (id, _) in zip(shapes, got, strict=True))
    for number, (id, _) in enumerate(got[:-1], 1):
        async with client(stack.edges[1], path, id) as take:
            assert [(await take())[1] for _ in bodies[number:]] == bodies[number:]


@pytest.mark.parametrize("client", WITH_IDS)
async def test_several_channels_are_replayed_in_the_order_of_publishing(stack, client):
    first, second = unique(), unique()
    for channel, body in [(second, b"1"), (first, b"2"), (second, b"3")]:
        await publish(stack, channel, body)
    async with client(stack.edge, f"/sub/{first},{second}") as take:
        assert [(await take())[1] for _ in range(3)] == [b"1", b"2", b"3"]


@pytest.mark.parametrize(
    ("path", "first"), [("sub", b"1"), ("second", b"2"), ("last2", b"3"), ("newest", b"5")]
)
async def test_the_first_message(stack, channel, path, first):
    await publish(stack, channel, b"1", b"2", b"3", b"4")
    async with eventsource(stack.edge, f"/{path}/{channel}") as take:
        await publish(stack, channel, b"5")
        assert (await take())[1] == first


async def test_an_old_servers_id_or_a_bare_date_starts_from_its_second(stack, channel):
    seconds = int((await stack.publish(channel, [1]))[0].partition("-")[0]) // 1000

    async def status(**headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return (await stack.edge.request("GET", f"/interval/{channel}", headers=headers)).status_code

    for at, expected in [(seconds, 200), (seconds + 1, 304)]:
        date = formatdate(at, usegmt=True)
        assert await status(If_Modified_Since=date) == expected
        assert await status(If_Modified_Since=date, If_None_Match="32767") == expected
        assert await status(Last_Event_ID=f"{at}:3") == expected
        twice = await stack.edge.request("GET", f"/interval/{channel},{channel}?last_event_id={at}:[0],-")
        assert twice.status_code == expected
    assert await status(If_Modified_Since="Thu, 01 Jan 1970 00:00:00 GMT", If_None_Match="0") == 200
    assert await status(If_Modified_Since="soon", Last_Event_ID="no colon") == 200


async def test_a_tag_that_a_proxy_has_quoted_still_resumes(stack, channel):
    await publish(stack, channel, b"1", b"2")
    headers = echo(await stack.edge.request("GET", f"/sub/{channel}"))
    headers["If-None-Match"] = 'W/"' + headers["If-None-Match"] + '"'
    assert (await stack.edge.request("GET", f"/sub/{channel}", headers=headers)).content == b"2"


async def test_a_compound_id_in_a_header_and_an_argument_of_the_sites_choice(stack, channel):
    await publish(stack, channel, b"1", b"2")
    first = await stack.edge.request("GET", f"/compound/{channel}", headers={"Origin": "https://a.example"})
    assert not {"etag", "last-modified"} & set(first.headers)
    assert first.headers["access-control-expose-headers"] == "Last-Modified, X-Id, Content-Type"
    id, later = first.headers["x-id"], formatdate(time.time() + 9, usegmt=True)
    for options in {"headers": {"If-None-Match": id, "If-Modified-Since": later}}, {"params": {"from": id}}:
        assert (await stack.edge.request("GET", f"/compound/{channel}", **options)).content == b"2"


@pytest.mark.parametrize("id", ["x:1", "1:[1],[2]", "1:1,2", "1:1,[2]", "1:]1[", "9" * 30 + ":1"])
async def test_a_bad_id_is_refused(stack, channel, id):
    response = await stack.edge.request("GET", f"/sub/{channel}", headers={"Last-Event-ID": id})
    assert (response.status_code, response.text) == (400, "Message ID invalid")


async def test_a_gap_is_told_where_clients_ignore_it(stack):
    await publish(stack, channel := unique("keep3"), b"0")
    resume = echo(await stack.edge.request("GET", path := f"/sub/{channel}"))
    await stack.publish(channel, range(1, 6))
    edge = stack.edges[1]  # the first may still have the trimmed messages at hand
    response = await edge.request("GET", path, headers=resume)
    assert (response.content, response.headers["tailrace-gap"]) == (b"3", "2")
    assert "tailrace-gap" not in (await edge.request("GET", path, headers=echo(response))).headers
    async with stream(edge, path, EVENTSOURCE | resume) as body:
        assert re.search(rb'event: gap\nid: .*\ndata: .*"missed":2}\n\nid: ', await body.until(b"data: 3\n"))
    async with stream(edge, path, MULTIPART | resume) as body:
        assert (await body.until(b"\r\n\r\n3")).endswith(b"\r\nTailrace-Gap: 2\r\n\r\n3")


def test_any_position_is_read_back_and_never_taken_for_nchans():
    stand_in = Position(1_800_000_000_999, 9).onward_to(Position(1_700_000_000_000, 5))
    positions = [Position(1_700_000_000_000, 0), Position(1_700_000_000_001, 123_456), stand_in]
    slots = list(map(nchan_ids.slot, positions))
    for number, at in enumerate(positions):
        assert int(nchan_ids.tag(at)) > 2**15
        assert nchan_ids.parse(nchan_ids.spelled(at).decode(), 1) == [at]
        assert nchan_ids.parse(id := nchan_ids.multiplexed(slots, number, at).decode(), 3) == positions
        assert nchan_ids.parse(id, 2) == nchan_ids.parse(id, 4) == at.ms // 1000
