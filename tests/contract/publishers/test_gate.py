"""Who may use the writer's locations without the API key."""

import httpx
import pytest
import websockets

from tests.support import API_KEY, EDGE_KEY, unique

pytestmark = pytest.mark.anyio

LOCAL, PROXY = "127.0.0.1", "127.0.0.2"  # /pub allows the first; the writer trusts the second
KEY = {"Authorization": f"Bearer {API_KEY}"}
BROWSER = "Mozilla/5.0 (Windows NT 10.0)"
LET_IN = [
    ("pub", LOCAL, {}),
    ("pub", LOCAL, {"Authorization": "Bearer the-application's-own"}),
    ("pub", LOCAL, {"Sec-Fetch-Mode": "cors"}),  # Node's fetch
    ("pub", LOCAL, {"User-Agent": BROWSER}),  # PowerShell
    ("pub", PROXY, {"X-Forwarded-For": LOCAL}),
    ("keyed", LOCAL, KEY),
    ("far", LOCAL, KEY | {"Origin": "https://example.com", "X-Forwarded-For": "203.0.113.9"}),
    ("far", PROXY, {"X-Forwarded-For": "203.0.113.9, 192.0.2.1"}),
    ("far", PROXY, {"X-Forwarded-For": "::ffff:192.0.2.1, 127.0.0.3", "X-Real-IP": "127.0.0.3"}),
    ("far", PROXY, {"X-Real-IP": "192.0.2.1"}),
    ("far", PROXY, {"Forwarded": 'for=203.0.113.9, proto=https;For="[2001:db8::1]:4711"'}),
]
KEPT_OUT = [
    ("keyed", LOCAL, {}),
    ("keyed", LOCAL, {"Authorization": f"Bearer {EDGE_KEY}"}),
    ("pub", PROXY, {}),
    *(
        ("pub", LOCAL, {name: value})
        for name, value in [
            ("Origin", "null"),
            ("Origin", ""),
            ("Sec-Fetch-Site", "cross-site"),
            ("Sec-Fetch-Site", "same-origin"),
            ("X-Forwarded-For", LOCAL),
            ("X-Forwarded-For", ""),
            ("X-Real-IP", LOCAL),
            ("Forwarded", f"for={LOCAL}"),
            ("X-Forwarded-Proto", "https"),
            ("CF-Connecting-IP", LOCAL),
            ("Via", "1.1 cache"),
        ]
    ),
    ("pub", LOCAL, {"User-Agent": BROWSER, "Referer": "https://example.com/"}),
    ("far", LOCAL, {"X-Forwarded-For": "192.0.2.1"}),
    ("far", PROXY, {"X-Forwarded-For": "192.0.2.1", "Origin": "https://example.com"}),
    ("far", PROXY, {"X-Forwarded-For": "192.0.2.1, 203.0.113.9"}),
    ("far", PROXY, [("X-Forwarded-For", "192.0.2.1"), ("X-Forwarded-For", "203.0.113.9")]),
    ("far", PROXY, {"X-Forwarded-For": "192.0.2.1, unknown"}),
    ("far", PROXY, {"X-Forwarded-For": "192.0.2.1", "X-Real-IP": "203.0.113.9"}),
    ("far", PROXY, {"X-Forwarded-For": "203.0.113.9", "X-Real-IP": "192.0.2.1"}),
    ("far", PROXY, {"X-Forwarded-For": "192.0.2.1", "Forwarded": "for=_hidden"}),
    ("far", PROXY, {"Via": "1.1 cache"}),
]


@pytest.mark.parametrize(("cases", "status"), [(LET_IN, 202), (KEPT_OUT, 401)], ids=["let in", "kept out"])
async def test_a_publisher_needs_the_key_or_an_allowed_address(stack, cases, status):
    channel = unique()
    for path, source, headers in cases:
        transport = httpx.AsyncHTTPTransport(local_address=source, verify=False)
        async with httpx.AsyncClient(transport=transport) as client:
            response = await client.post(f"{stack.writer.url}/{path}/{channel}", content="1", headers=headers)
        assert response.status_code == status, (path, source, headers, response.text)
    assert len(await stack.stored(channel)) == (len(cases) if status == 202 else 0)


async def test_the_gate_covers_every_method_and_protocol(stack, channel):
    await stack.publish(channel, ["kept"])
    for target in (f"/keyed/{channel}", f"/admin?id={channel}", "/stats?id=ALL"):
        for method in ("GET", "PUT", "DELETE", "OPTIONS"):
            assert (await stack.writer.request(method, target, authorized=False)).status_code == 401
    with pytest.raises(websockets.InvalidStatus, match="401"):
        await websockets.connect(
            f"{stack.writer.ws_url}/pub/{channel}", origin="https://a.example", proxy=None
        )
    assert await stack.stored(channel) == ["kept"]


async def test_an_edge_does_not_serve_a_publisher_location(stack, channel):
    response = await stack.edge.request("POST", f"/pub/{channel}", content="1")
    assert (response.status_code, "served by the writer" in response.text) == (404, True)
