"""Listing channels and senders, a sender's page, the status and a channel's rule."""

import pytest

from tests.support import EDGE_KEY, Sse, WebSocket, bearer, eventually, problem, token, unique
from tests.support.inside import fill, listed, look, on_the_bus, pages_of
from tests.support.moderating import ban

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("limit", "total", "padding"), [(1, 12, 230), (7, 40, 0), (100, 250, 100)])
async def test_each_channel_is_listed_once_in_full_pages(stack, limit, total, padding):
    stem = unique()
    await fill(stack, names := [f"{stem}:{n}{'x' * padding}" for n in range(total)])

    async def full():  # on a busy machine, a page's second may run out first
        page = await look(stack.writer, "channels", match=f"{stem}:*", limit=limit)
        return len(page["channels"]) == limit and page

    assert len((await eventually(full, "a full page"))["cursor"]) < 4000
    pages = await pages_of(stack.writers, "channels", match=f"{stem}:*", limit=limit)
    assert sorted(each["channel"] for page in pages for each in page) == sorted(names)
    assert max(map(len, pages)) <= limit


async def test_a_listed_channel_is_as_described_and_an_erased_one_is_left_out(stack):
    stem = unique("keep3")
    ids = await stack.publish(f"{stem}:kept", range(5))
    await stack.retract(f"{stem}:emptied", *await stack.publish(f"{stem}:emptied", [1]))
    for name in "erased", "again":
        await stack.publish(f"{stem}:{name}", [1])
        await stack.erase(f"{stem}:{name}")
    await stack.publish(f"{stem}:again", [2])
    pages = await pages_of(stack.writers, "channels", match=f"{stem}:*")
    counts = {each["channel"].rpartition(":")[2]: each["messages"] for page in pages for each in page}
    assert counts == {"kept": 3, "emptied": 0, "again": 1}
    assert await look(stack.writer, "channels", match=f"{stem}:kept") == {
        "channels": [{"channel": f"{stem}:kept", "messages": 3, "last_id": ids[-1]}],
        "cursor": None,
    }
    assert await listed(stack.writers, match=f"{stem}:erased") == []
    assert await listed(stack.writers, match=f"{stem}:unused") == []


async def test_only_a_star_is_special_in_a_pattern(stack):
    stem, odd = unique(), ["[a]", "?", "\\", "a", "}:h:", "日本語の長いチャンネルの名前"]
    await fill(stack, [f"{stem}:{each}!" for each in odd])
    for each in odd:
        for pattern in f"{stem}:{each}*", f"*{stem[3:]}*:{each}*!":
            assert await listed(stack.writers, match=pattern) == [f"{stem}:{each}!"]


async def test_a_damaged_cursor_is_refused(stack):
    await fill(stack, [f"{(stem := unique())}:0", f"{stem}:1", f"{stem}:2"])
    cursor = (await look(stack.writer, "channels", match=f"{stem}:*", limit=1))["cursor"]
    flipped = cursor[:3] + ("B" if cursor[3] == "A" else "A") + cursor[4:]
    cases = [("channels", f"{stem}:*", each) for each in (cursor[:-1], cursor[1:], flipped, "0", "é")]
    for name, match, given in *cases, ("channels", "*", cursor), ("senders", f"{stem}:*", cursor):
        answer = await stack.writer.request("GET", f"/v1/{name}", params={"match": match, "cursor": given})
        assert problem(answer) == (400, "bad_cursor")


async def test_bad_requests_are_refused(stack):
    for name in "channels", "senders":
        for query in {"limit": 0}, {"limit": 1001}, {"mach": "a*"}:
            answer = await stack.writer.request("GET", f"/v1/{name}", params=query)
            assert problem(answer) == (400, "bad_parameter")
    assert problem(await stack.writer.request("GET", "/v1/channels?channel=")) == (400, "bad_channel")
    assert problem(await stack.writer.request("GET", "/v1/rules")) == (400, "bad_channel")
    assert problem(await stack.writer.request("GET", "/v1/status/x")) == (404, "not_found")
    for path in "channels", "senders", "senders/ann", "status", "rules/a", "hidden":
        for key, status in ("wrong", 401), (EDGE_KEY, 403):
            assert (
                await stack.writer.request("GET", f"/v1/{path}", headers=bearer(key))
            ).status_code == status
        assert (await stack.edge.request("GET", f"/v1/{path}")).status_code == 404


async def test_senders_are_gathered_from_all_edges(stack):
    stem, one, other = unique("who"), unique(), unique()
    ann, bob, cy = (f"{stem}/{name}" for name in ("ann", "bob", "çy"))
    first, second = on_the_bus(stack).edges
    async with (
        WebSocket(first).subscribe(one, token=token(sub=ann)),
        Sse(second).subscribe(one, other, token=token(sub=ann)),
        Sse(first).subscribe(one, token=token(sub=cy)),
        WebSocket(second).subscribe(one, token=token(sub=bob)),
        Sse(first).subscribe(one),
    ):
        rows = [{"sender": name, "connections": count} for name, count in ((ann, 2), (bob, 1), (cy, 1))]
        assert await look(stack.writer, "senders", match=f"{stem}*") == {"senders": rows, "cursor": None}
        assert await pages_of(stack.writers, "senders", match=f"{stem}*", limit=1) == [[row] for row in rows]
        page = {"sender": ann, "connections": 2, "channels": sorted([one, other]), "banned": False}
        assert await look(stack.writer, f"senders/{ann}") == page
        await ban(stack, ann)
        assert await look(stack.writer, "senders", sender=ann) == page | {"banned": True}

    async def all_left():
        return not (await look(stack.writer, "senders", match=f"{stem}*"))["senders"]

    await eventually(all_left, "the senders to leave")
    assert (await look(stack.writer, "senders", sender=bob))["connections"] == 0


async def test_the_status_counts_connections_deliveries_and_publishes(stack, channel):
    def total(status, role, counter):
        return sum(each["counters"][counter] for each in status[role])

    before = await look(on_the_bus(stack).writer, "status")
    async with Sse(stack.edge).subscribe(channel) as events:
        await stack.publish(channel, range(3))
        await events.take(3)
        after = await look(stack.writer, "status")
    assert total(after, "writers", "publishes") == total(before, "writers", "publishes") + 3
    assert total(after, "edges", "deliveries") >= total(before, "edges", "deliveries") + 3
    (edge,) = (each for each in after["edges"] if each["name"].endswith(f":{stack.edge.port}"))
    assert edge["connections"] >= 1
    assert len(edge["latency"]["counts"]) == len(edge["latency"]["bounds"]) + 1
    assert sum(edge["latency"]["counts"]) > 0
    assert len({each["id"] for each in after["edges"] + after["writers"]}) == 3
    assert {each["config"] for each in after["edges"] + after["writers"]} == {edge["config"]} != {None}
    assert after["redis"][0]["used_bytes"] > 0


async def test_a_channels_rule_is_explained(stack):
    answer = await look(stack.writer, "rules", channel="keep3:a")
    assert answer["rule"] == {"number": 2, "match": "keep3:*"}
    assert answer["skipped"] == [{"number": 1, "match": "open:*"}]
    assert {"key": "keep_messages", "value": "3", "source": "rule"} in answer["values"]
    assert {"key": "publish", "value": "backend", "source": "built-in"} in answer["values"]
    assert (await look(stack.writer, "rules/unruled"))["rule"] is None
