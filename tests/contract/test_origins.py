"""An edge with an allow-list serves only those pages."""

import pytest

from tests.support import TRANSPORTS, problem, route, unique

pytestmark = pytest.mark.anyio

ALLOWED = ["https://blog.example", "https://eu.shop.example", "http://localhost:5173"]
OTHERS = [
    "http://blog.example",
    "https://blog.example:8443",
    "https://blog.example.other.example",
    "https://myblog.example",
    "https://myshop.example",
    "https://other.example/.shop.example",
    "http://localhost.other.example:80",
    "null",
]


@pytest.fixture
def edge(guarded):
    return guarded.edges[2]


@pytest.mark.parametrize("kind", TRANSPORTS, ids=lambda kind: kind.name)
async def test_only_listed_origins_may_subscribe(edge, kind, channel):
    transport = kind(edge)
    for origin in ALLOWED:
        async with transport.subscribe(channel, origin=origin, headers={"Origin": origin}) as events:
            if kind.name != "ws":
                assert events.headers["access-control-allow-origin"] == origin
                assert events.headers["access-control-allow-credentials"] == "true"
                assert "origin" in events.headers["vary"].lower()
    for origin in OTHERS:
        refused = await transport.refusal(transport.target(channel, origin=ALLOWED[0]), {"Origin": origin})
        assert problem(refused) == (403, "forbidden"), origin
        assert "access-control-allow-origin" not in refused.headers


async def test_only_listed_origins_may_read_history_or_post(guarded, edge):
    channel = unique("guest")
    for origin in ALLOWED + OTHERS:
        for method, name, body in [
            ("GET", "history", None),
            ("OPTIONS", "publish", None),
            ("POST", "publish", origin),
        ]:
            response = await edge.request(method, route(name, channel), json=body, headers={"Origin": origin})
            expected = (True, origin) if origin in ALLOWED else (False, None)
            assert (response.is_success, response.headers.get("access-control-allow-origin")) == expected
    assert await guarded.stored(channel) == ALLOWED


async def test_a_request_with_no_origin_is_served(edge, channel):
    assert (await edge.request("GET", route("history", channel))).status_code == 200


async def test_an_allowed_page_can_read_a_refusal(edge):
    response = await edge.request("GET", route("history", unique("private")), headers={"Origin": ALLOWED[0]})
    assert problem(response) == (401, "unauthorized")
    assert response.headers["access-control-allow-origin"] == ALLOWED[0]


async def test_beside_a_star_every_origin_is_served_and_only_the_named_may_send_credentials(
    build_stack, lane, channel
):
    edge = build_stack(lane=lane, writers=0, edge_flags=["--allow-origin", f"*,{ALLOWED[0]}"]).edge
    for origin in ALLOWED[0], *OTHERS:
        for method in "GET", "OPTIONS":
            response = await edge.request(method, route("history", channel), headers={"Origin": origin})
            assert response.is_success
            told = [
                response.headers.get(f"access-control-allow-{name}") for name in ("origin", "credentials")
            ]
            assert told == ([origin, "true"] if origin in ALLOWED else ["*", None])
            assert response.headers["vary"] == ("accept-encoding, origin" if method == "GET" else "origin")
