"""The search for an event ID is exact, and goes back only so far."""

import pytest

from tailrace_shared.config.limits import Limits
from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.config.rules import Rule
from tailrace_shared.http.bodies import to_record
from tailrace_shared.model.positions import AfterEventId, Position
from tailrace_shared.model.verbatim import Verbatim
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.read.stretches import Read, read_again

pytestmark = [pytest.mark.anyio, pytest.mark.redis_server]


@pytest.mark.parametrize(
    ("later", "size", "found"), [(999, 1, True), (1000, 1, False), (9, 100_000, True), (11, 100_000, False)]
)
async def test_it_covers_a_thousand_entries_or_a_mebibyte(shared_stack, channel, later, size, found):
    stack = shared_stack(lane="fast", edges=2)
    await (log := Log(parse_address(stack.redis.url, None), "tailrace", None)).open()
    stream = log.keys.of(channel.encode()).stream
    wanted = to_record(Verbatim(None, b"", None, "7"), Limits())
    # Neither the sender's info nor a body passes for the label.
    decoy = to_record(
        Verbatim(None, b"x" * size + b',"event_id":"7"\n'), Limits(), "u", b'{"a":1,"event_id":"7"}'
    )
    for n, record in enumerate([wanted, *[decoy] * later], 1):
        await log.primary(0).call(
            b"XADD", stream, b"5-%d" % n, b"p", b"5-%d" % (n - 1), b"o", 0, b"r", record
        )
    stretch = await read_again(log, Read(channel.encode(), Rule("*"), AfterEventId("7")))
    await log.primary(0).call(b"DEL", stream)
    assert stretch.start == (Position(5, 1) if found else None)
