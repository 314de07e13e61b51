"""HTTP itself, where the two lanes are most likely to differ."""

import time
from email.utils import parsedate_to_datetime

import pytest

from tests.support import PATIENCE, RawHttp, eventually, problem, route
from tests.support.raw_streams import HANDSHAKE

pytestmark = pytest.mark.anyio

ORIGIN = {"Origin": "https://example.com"}
H2C = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABkAAQAAP__"}


async def test_health_needs_no_key(stack):
    for server in (stack.edge, stack.writer):
        for target in ("/healthz", "/readyz"):
            assert (await server.request("GET", target, authorized=False)).status_code == 200


async def test_unknown_routes_are_404(stack, channel):
    for server, target in [
        (stack.edge, "/v1/nothing"),
        (stack.edge, f"/v1/ssex/{channel}"),
        (stack.edge, f"/v2/sse/{channel}"),
        (stack.writer, route("sse", channel)),
    ]:
        assert problem(await server.request("GET", target)) == (404, "not_found"), target


async def test_a_wrong_method_is_405_with_the_right_ones(stack, channel):
    for server, method, name, allowed in [
        (stack.edge, "POST", "sse", "GET"),
        (stack.edge, "POST", "history", "GET, PUT, DELETE"),
        (stack.writer, "GET", "publish", "POST"),
        (stack.writer, "PUT", "publish", "POST"),
    ]:
        response = await server.request(method, route(name, channel))
        assert problem(response) == (405, "method_not_allowed")
        assert allowed in response.headers["allow"]


@pytest.mark.parametrize("name", ["history", "sse"])
def test_head_gets_headers_and_nothing_more(stack, channel, name):
    with RawHttp(stack.edge) as http:
        http.send(http.request("HEAD", route(name, channel), {"Connection": "close"}))
        assert http.response("HEAD").status_code == 200
        assert http.is_closed()


async def test_any_origin_may_read_streams_pages_and_errors(stack, sse, channel):
    async with sse.subscribe(channel, headers=ORIGIN) as events:
        answers = [events, await sse.refusal(sse.target("unruled"), ORIGIN)]
    for target in (route("history", channel), route("history", channel, limit=0), "/v1/nothing"):
        answers.append(await stack.edge.request("GET", target, headers=ORIGIN))
    for answer in answers:
        assert answer.headers["access-control-allow-origin"] == "*"
        assert "access-control-allow-credentials" not in answer.headers


async def test_any_origin_may_open_a_websocket(ws, channel):
    async with ws.subscribe(channel, headers=ORIGIN) as events:
        assert channel in events.subscribed


@pytest.mark.parametrize("name", ["history", "sse"])
async def test_a_preflight_allows_tokens_and_cursors(stack, name):
    asked = {
        "Access-Control-Request-Method": "GET",
        "Access-Control-Request-Headers": "authorization,last-event-id",
    }
    response = await stack.edge.request("OPTIONS", route(name, "private:news"), headers=ORIGIN | asked)
    assert response.is_success
    assert response.headers["access-control-allow-origin"] == "*"
    assert "GET" in response.headers["access-control-allow-methods"]
    for header in ("authorization", "last-event-id"):
        assert header in response.headers["access-control-allow-headers"].lower()


async def chunks(*parts):
    for part in parts:
        yield part


async def test_a_chunked_publish_is_joined_and_limited(stack, channel):
    assert (await stack.post(channel, content=chunks(b'{"a"', b": 1}"))).status_code == 201
    assert problem(await stack.post(channel, content=chunks(*[b"x" * 2**16] * 17))) == (413, "too_large")
    assert await stack.stored(channel) == [{"a": 1}]


async def test_expect_gets_a_continue(stack, channel):
    with RawHttp(stack.writer) as http:
        headers = {"Expect": "100-continue", "Content-Length": 5}
        http.send(http.request("POST", route("publish", channel), headers))
        assert http.response().status_code == 100
        http.send(b"hello")
        assert http.response().status_code == 201
    assert await stack.stored(channel) == ["hello"]


async def test_an_offer_of_h2c_does_not_lose_the_body(stack, channel):
    with RawHttp(stack.writer) as http:
        http.send(http.request("POST", route("publish", channel), H2C, b"from Java"))
        assert http.response().status_code == 201
    assert await stack.stored(channel) == ["from Java"]


async def test_a_request_may_arrive_a_byte_at_a_time(stack, channel):
    with RawHttp(stack.writer) as http:
        for byte in http.request("POST", route("publish", channel), body=b"slowly"):
            http.send(bytes([byte]))
        assert http.response().status_code == 201
    assert await stack.stored(channel) == ["slowly"]


def test_a_connection_stays_open_through_publishes_and_errors(stack, channel):
    with RawHttp(stack.writer) as http:
        for body, status in [(b"1", 201), (b"{", 400), (b"2", 201)]:
            headers = {"Content-Type": "application/json"}
            http.send(http.request("POST", route("publish", channel), headers, body))
            assert http.response().status_code == status


def test_pipelined_requests_are_answered_in_order(stack, channel):
    with RawHttp(stack.writer) as http:
        target, headers = route("publish", channel), {"Content-Type": "application/json"}
        requests = [http.request("POST", target, headers, body) for body in (b"0", b"{", b"2", b"3")]
        http.send(b"".join([*requests, http.request("GET", route("history", channel))]))
        *posts, history = [http.response() for _ in range(5)]
    assert [post.status_code for post in posts] == [201, 400, 201, 201]
    assert [message["data"] for message in history.json()["messages"]] == [0, 2, 3]


async def test_a_request_pipelined_behind_a_refusal_is_stored_only_if_it_is_answered(stack, channel):
    with RawHttp(stack.writer) as http:
        http.send(
            b"".join(http.request("POST", route("publish", c), body=b"1") for c in ("unruled", channel))
        )
        refusal = http.response()
        assert problem(refusal) == (404, "no_rule")
        closed = refusal.headers.get("connection") == "close"
        assert http.is_closed() if closed else http.response().status_code == 201
    assert await stack.stored(channel) == ([] if closed else [1])


@pytest.mark.parametrize("blank", [b"\r\n", b"\n", b"\r\n\r\n\r\n"], ids=repr)
@pytest.mark.parametrize("where", ["behind each", "ahead of each", "apart"])
async def test_blank_lines_between_requests_are_ignored(stack, channel, where, blank):
    texts = ["\r\nfirst\r\n", "second", "third"]
    with RawHttp(stack.writer) as http:
        for text in texts:
            request = http.request("POST", route("publish", channel), body=text.encode())
            http.send({"behind each": request + blank, "ahead of each": blank + request}.get(where, request))
            response = http.response()
            assert (response.status_code, response.headers.get("connection")) == (201, None)
            if where == "apart":
                for byte in blank:
                    http.send(bytes([byte]))
    assert await stack.stored(channel) == texts


@pytest.mark.parametrize("after", ["blank line", "request"])
@pytest.mark.parametrize("closing", [b"/1.0", b"/1.1\r\nConnection: close"])
async def test_what_follows_a_last_request_is_ignored(stack, channel, closing, after):
    with RawHttp(stack.writer) as http:
        first, second = (http.request("POST", route("publish", channel), body=body) for body in (b"1", b"2"))
        http.send(first.replace(b"/1.1", closing) + (second if after == "request" else b"\r\n"))
        assert http.response().status_code == 201
        assert http.is_closed()
    assert await stack.stored(channel) == [1]


@pytest.mark.parametrize("target", ["?a=b", "http://[", "http://localhost", "*", "healthz"])
@pytest.mark.parametrize("headers", [{}, HANDSHAKE], ids=["http", "websocket"])
def test_a_target_that_is_no_path_is_404(stack, target, headers):
    with RawHttp(stack.edge) as http:
        http.send(http.request("GET", target, headers))
        assert problem(http.response()) == (404, "not_found")


@pytest.mark.parametrize(
    "host", ["a..b", "[", "x" * 100, "\N{SNOWMAN}", "a:b", ""], ids=lambda host: ascii(host[:4])
)
def test_any_host_is_served(stack, channel, host):
    with RawHttp(stack.edge) as http:
        http.send(http.request("GET", route("history", channel), {"Host": host}))
        assert http.response().status_code == 200


async def test_half_a_body_is_not_published(stack, channel):
    with RawHttp(stack.writer) as http:
        http.send(http.request("POST", route("publish", channel), body=b"cut short")[:-3])
    await stack.publish(channel, ["whole"])
    assert await stack.stored(channel) == ["whole"]


def test_a_huge_body_is_refused_before_it_is_sent(stack, channel):
    with RawHttp(stack.writer) as http:
        http.send(http.request("POST", route("publish", channel), {"Content-Length": 2**40}))
        assert problem(http.response()) == (413, "too_large")


async def test_broken_requests_are_refused_and_disturb_nobody(stack, transport, channel):
    target = route("sse", channel)
    async with transport.subscribe(channel) as bystander:
        for server in (stack.edge, stack.writer):
            with RawHttp(server) as http:
                http.send(b"this is not HTTP\r\n\r\n")
                assert http.response().status_code == 400
            with RawHttp(server) as http:
                http.send(http.request("GET", target, {"Padding": "x" * 100_000}))
                assert http.response().status_code == 431
            with RawHttp(server) as http:
                http.send(http.request("GET", f"{target}?{'x' * 100_000}"))
                assert http.response().status_code in (414, 431)
        await stack.publish(channel, ["fine"])
        assert await bystander.data(1) == ["fine"]


async def test_every_answer_has_the_date_of_now(stack, sse, channel):
    async def date():
        return (await stack.edge.request("GET", route("history", channel))).headers["date"]

    async with sse.subscribe(channel) as events:
        dates = [first := await date(), events.headers["date"]]
    with RawHttp(stack.edge) as http:
        http.send(b"this is not HTTP\r\n\r\n")
        dates.append(http.response().headers["date"])
    for text in dates:
        assert abs(parsedate_to_datetime(text).timestamp() - time.time()) < PATIENCE

    async def has_moved():
        return await date() != first

    await eventually(has_moved, "the date to move on")


@pytest.mark.parametrize(
    ("version", "length"), [(b"HTTP/1.1", {"Content-Length": 4}), (b"HTTP/1.0", {})], ids=["both", "1.0"]
)
async def test_a_body_with_two_possible_ends_is_refused(stack, channel, version, length):
    with RawHttp(stack.writer) as http:
        head = http.request("POST", route("publish", channel), {"Transfer-Encoding": "chunked"} | length)
        following = http.request("POST", route("publish", channel), body=b"next")
        http.send(head.replace(b"HTTP/1.1", version) + b"1\r\na\r\n0\r\n\r\n" + following)
        response = http.response()
        assert problem(response) == (400, "bad_request")
        assert "Transfer-Encoding" in response.json()["detail"]
        assert http.is_closed()
    assert await stack.stored(channel) == []
