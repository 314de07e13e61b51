"""Batches, as a JSON array or as NDJSON."""

import json

import pytest

from tests.support import problem, unique

pytestmark = pytest.mark.anyio

BOM = "\ufeff"
JSON, NDJSON = "application/json", "application/x-ndjson"
FORMS = {
    "array": (JSON, lambda lines: f"[{','.join(lines)}]"),
    "array-bom-crlf": (JSON, lambda lines: BOM + "\r\n[\r\n" + ",\r\n".join(lines) + "\r\n]\r\n"),
    "ndjson": (NDJSON, lambda lines: "\n".join(lines)),
    "ndjson-bom-crlf-blanks": (NDJSON, lambda lines: BOM + "\r\n" + "\r\n\r\n \n".join(lines) + "\r\n\n"),
    "ndjson-from-curl": ("application/x-www-form-urlencoded", lambda lines: "\n".join(lines) + "\n"),
}


async def post(stack, body, content_type=NDJSON):
    return await stack.writer.request(
        "POST", "/v1/publish", content=body, headers={"Content-Type": content_type}
    )


async def send(stack, items, form="array"):
    content_type, join = FORMS[form]
    response = await post(stack, join([json.dumps(item, ensure_ascii=False) for item in items]), content_type)
    assert response.status_code == 200, response.text
    return response.json()["results"]


@pytest.mark.parametrize("form", FORMS)
async def test_results_follow_the_order_of_items(stack, form):
    channels = [unique() for _ in range(5)]
    items = [{"channel": channels[n % 5], "data": f"{n}\u2028\x85"} for n in range(15)]
    results = await send(stack, items, form)
    assert [result["channel"] for result in results] == [item["channel"] for item in items]
    for start, channel in enumerate(channels):
        messages = (await stack.history(channel))["messages"]
        assert [m["id"] for m in messages] == [result["id"] for result in results[start::5]]
        assert [m["data"] for m in messages] == [item["data"] for item in items[start::5]]


@pytest.mark.parametrize("form", ["array", "ndjson"])
async def test_a_bad_item_fails_alone(stack, channel, form):
    bad = [
        ({"channel": "unruled:news", "data": 0}, 404, "no_rule"),
        ({"channel": "open:*", "data": 0}, 400, "bad_channel"),
        ({"channel": channel, "data": 0, "event": "gap"}, 400, "bad_event"),
        ({"channel": channel, "data": "x" * 2**20 + "x"}, 413, "too_large"),
        ({"channel": channel}, 400, None),
        ({"data": 0}, 400, None),
        ({"channel": channel, "data": 0, "evnet": "typo"}, 400, None),
        ({"channel": channel, "data": "not base64!", "encoding": "base64"}, 400, None),
        (17, 400, None),
    ]
    items = [{"channel": channel, "data": 1}, *(item for item, _, _ in bad), {"channel": channel, "data": 2}]
    first, *failures, last = await send(stack, items, form)
    for failure, (_, status, code) in zip(failures, bad, strict=True):
        assert failure["error"]["status"] == status
        assert failure["error"]["detail"]
        assert code in (None, failure["error"]["code"])
    assert (first["id"][-2:], last["id"][-2:]) == ("-1", "-2")
    assert await stack.stored(channel) == [1, 2]


@pytest.mark.parametrize(
    "neighbour",
    [[], [17], [{"channel": "unruled:news", "data": "x" * 2**20}]],
    ids=["well-shaped", "misshapen", "long"],
)
async def test_an_item_is_read_alike_whatever_its_neighbours(stack, channel, neighbour):
    items = [
        {"channel": channel, "data": "half \ud83d"},
        {"channel": "unruled:news", "data": 0},
        {"channel": channel, "data": ["\N{SNOWMAN}"], "info": None},
    ]
    _, refused, *_ = (await post(stack, json.dumps(items + neighbour), JSON)).json()["results"]
    assert refused["error"]["detail"].startswith("item 2: ")
    assert await stack.stored(channel) == ["half \ufffd", ["\N{SNOWMAN}"]]


async def test_a_broken_line_fails_alone(stack, channel):
    line = json.dumps({"channel": channel, "data": 1})
    results = (await post(stack, f"{line}\n{line[:-1]}\n{line}\n")).json()["results"]
    assert results[1]["error"]["code"] == "bad_json"
    assert await stack.stored(channel) == [1, 1]


async def test_a_broken_array_stores_nothing(stack, channel):
    response = await post(stack, f'[{{"channel": "{channel}", "data": 1}}, {{', JSON)
    assert problem(response) == (400, "bad_json")
    assert await stack.stored(channel) == []


async def test_a_batch_over_the_limit_stores_nothing(stack, channel):
    line = json.dumps({"channel": channel, "data": 1}) + "\n"
    assert problem(await post(stack, line * 10_001)) == (413, "too_large")
    assert await stack.stored(channel) == []


async def test_an_empty_array_has_no_results(stack):
    assert await send(stack, []) == []


async def test_every_field_of_an_item_reaches_subscribers(stack, transport, channel):
    items = [
        {"channel": channel, "data": {"n": 10**29}, "event": "vote", "sender": "u1", "info": {"name": "Å"}},
        {"channel": channel, "data": "AP8=", "encoding": "base64"},
        {"channel": channel, "data": None},
    ]
    async with transport.subscribe(channel) as events:
        results = await send(stack, items)
        assert await events.take(3) == [
            {"type": "message", **item, **result} for item, result in zip(items, results, strict=True)
        ]


async def test_keys_dedupe_within_a_batch_and_across_batches(stack, channel):
    item = {"channel": channel, "data": 1, "key": "k"}
    first, repeat, changed = await send(stack, [item, item, {**item, "data": 2}])
    (later,) = await send(stack, [item])
    assert first["id"] == repeat["id"] == later["id"]
    assert [each.get("repeated") for each in (first, repeat, later)] == [None, True, True]
    assert changed["error"]["code"] == "key_reused"
    assert await stack.stored(channel) == [1]
