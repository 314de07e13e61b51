"""Who is let in: a location's limits, groups, other sites' pages, and the application's word."""

from urllib.parse import quote

import pytest

from tests.support import eventually, unique

from .clients import EVENTSOURCE, WITH_IDS, eventsource, has_subscribers, publish, websocket

pytestmark = pytest.mark.anyio
OTHER_SITE = {"Origin": "https://other.example", "Cookie": "user=ann"}


@pytest.fixture
async def channel(stack):
    """With a message, so that a poll that is let in is answered at once."""
    await publish(stack, name := unique(), b"1")
    return name


@pytest.fixture
def get(stack):
    return lambda path, headers=None: stack.edge.request("GET", path, headers=headers)


@pytest.fixture
def calls(application):
    application.calls.clear()
    return application.calls


async def test_what_a_location_refuses(stack, get, channel):
    response = await get("/sub/")
    assert (response.status_code, response.text) == (404, "No channel id provided.")
    refusals = [
        await stack.edge.request("POST", f"/sub/{channel}", content=b"2"),
        await stack.edge.request("DELETE", f"/sub/{channel}"),
        await get(f"/narrow/{channel}"),
        await get(f"/narrow/{channel}{'x' * 20}", EVENTSOURCE),
        await get("/sub/" + ",".join(f"open:{number}" for number in range(101))),
    ]
    async with eventsource(stack.edge, f"/narrow/{channel}"):
        refusals.append(await get(f"/narrow/{channel}", EVENTSOURCE))
    assert [(each.status_code, each.content) for each in refusals] == [(403, b"")] * 6
    assert "the limit is 30" in refusals[3].headers["tailrace-problem"]


async def test_a_hundred_channels_resume(stack, channel):
    path = "/sub/" + ",".join([*(unique() for _ in range(99)), channel])
    async with websocket(stack.edge, path) as take:
        id, _ = await take()
    await publish(stack, channel, b"2")
    async with websocket(stack.edges[1], path, id) as take:
        assert (await take())[1] == b"2"


async def test_existing_channels_only(stack, get, channel):
    assert (await get(f"/existing/{channel}")).content == b"1"
    assert (await get(f"/existing/{unique()}", EVENTSOURCE)).status_code == 403
    await stack.erase(channel)
    assert (await get(f"/existing/{channel}", EVENTSOURCE)).status_code == 403


async def test_a_group_is_a_prefix_that_cannot_be_left_or_forged(stack, get):
    await publish(stack, f"open:team-a/{(name := unique())}", b"ours")
    assert (await get(f"/grouped/{name}?team=a")).content == b"ours"
    assert (await get(f"/grouped/{name}?team=a/b")).status_code == 403
    response = await get(f"/sub/open:team-a/{name}")
    assert response.status_code == 404
    assert f"'/open:team-a/{name}'" in response.json()["detail"]


async def test_cors(stack, get, channel):
    headers = (await get(f"/sub/{channel}", OTHER_SITE)).headers
    assert headers["access-control-allow-origin"] == "https://other.example"
    assert headers["access-control-allow-credentials"] == "true"
    assert not [name for name in (await get(f"/sub/{channel}")).headers if name.startswith("access-control")]
    asking = OTHER_SITE | {"Access-Control-Request-Headers": "etag"}
    preflight = await stack.edge.request("OPTIONS", f"/sub/{channel}", headers=asking)
    assert (preflight.status_code, preflight.headers["allow"]) == (200, "GET")
    assert preflight.headers["access-control-allow-headers"].endswith("X-EventSource-Event, Etag")
    assert (await get(f"/listed/{channel}", OTHER_SITE)).status_code == 403
    headers = (await get(f"/listed/{channel}", {"Origin": "https://www.b.example"})).headers
    assert headers["access-control-allow-origin"] == "https://www.b.example"
    assert "access-control-allow-credentials" not in headers


@pytest.mark.parametrize("client", WITH_IDS)
async def test_the_application_is_told_who_subscribes(stack, channel, calls, client):
    async with client(stack.edge, f"/sub/{channel}") as take:
        id, _ = await take()
    await publish(stack, channel, b"2")
    async with client(stack.edge, f"/guarded/{channel}", id) as take:
        assert (await take())[1] == b"2"
    (call,) = calls
    assert call.path == f"/auth//?channel={quote(channel)}"
    assert call.headers["x-subscriber-type"] == client.__name__.replace("multipart", "http-multipart")
    assert (call.headers["x-channel-id"], call.headers["x-prev-message-id"]) == (channel, id)
    assert call.headers["x-original-uri"].startswith(f"/guarded/{channel}")
    assert "upgrade" not in call.headers


async def test_a_url_with_no_query_gets_the_clients(get, channel, calls):
    assert (await get(f"/guarded-blind/{channel}?token=a%20b&x=/")).status_code == 200
    assert calls[0].path == "/auth?token=a%20b&x=/"


async def test_the_applications_refusal_is_passed_on(get, channel):
    response = await get(f"/guarded/{channel}", {"X-Verdict": "refuse"} | EVENTSOURCE)
    assert (response.status_code, response.text) == (401, "log in")
    assert response.headers["www-authenticate"] == "Basic"


@pytest.mark.parametrize(("verdict", "status"), [("hang up", 502), ("hang", 504), ("ramble", 502)])
async def test_nobody_is_let_in_without_the_applications_answer(get, channel, verdict, status):
    assert (await get(f"/guarded/{channel}", {"X-Verdict": verdict})).status_code == status


async def test_a_request_cannot_reshape_the_call(get, channel, calls):
    for query in "note=a%0D%0AX-Admin:%201", "note=%20a", "area=..", "area=a%2F..%2F..":
        assert (await get(f"/guarded/{channel}?{query}")).status_code == 403
    assert not calls
    forged = {
        "X-Publisher-Type": "http",
        "X-Channel-Id": "mine",
        "X_Channel_Id": "mine",
        "Cookie": "user=ann",
    }
    assert (await get(f"/guarded/{channel}?area=%40a%3Fb%23", forged)).status_code == 200
    assert calls[0].path.startswith("/auth/%40a%3Fb%23/?")
    assert (calls[0].headers["x-channel-id"], calls[0].headers["cookie"]) == (channel, "user=ann")
    assert not {"x-publisher-type", "x_channel_id"} & set(calls[0].headers)


async def test_only_the_sites_own_and_listed_pages_act_with_its_cookies(stack, get, channel, calls):
    assert (await get(f"/guarded/{channel}", OTHER_SITE)).status_code == 403
    assert not calls
    for path, headers, cookie in [
        ("guarded", OTHER_SITE | {"Origin": stack.edge.url}, "user=ann"),
        ("guarded", {"Cookie": "user=ann", "Sec-Fetch-Site": "cross-site"}, None),
        ("guarded-for-some", OTHER_SITE | {"Origin": "https://a.example"}, "user=ann"),
        ("guarded-for-some", OTHER_SITE, None),
        ("guarded-blind", OTHER_SITE, None),
    ]:
        assert (await get(f"/{path}/{channel}", headers)).status_code == 200
        assert calls.pop().headers.get("cookie") == cookie


async def test_another_sites_page_cannot_read_the_channel_that_a_cookie_names(get, channel):
    cookie = {"Cookie": f"inbox={channel}"}
    assert (await get("/mine", cookie)).content == b"1"
    assert (await get("/mine", OTHER_SITE | cookie)).status_code == 403


async def test_the_application_hears_streams_come_and_go(stack, get, channel, calls):
    await get(f"/watched/{channel}")
    async with websocket(stack.edge, f"/watched/{channel}") as take:
        id, _ = await take()
    await has_subscribers(stack, channel, 0)
    await eventually(lambda: len(calls) == 2, "both calls")
    assert [call.path for call in calls] == [f"/{word}?channel={quote(channel)}" for word in ("came", "went")]
    assert calls[1].headers["x-message-id"] == id


async def test_a_request_uri_that_ends_the_applications_url_arrives_as_it_was_sent(get, channel, calls):
    assert (await get(path := f"/guarded-by-url/{channel}?token=a%2Fb")).status_code == 200
    assert [call.path for call in calls] == ["/auth" + path]
    assert (await get(f"/guarded-by-url/x/%2e%2e/{channel}")).status_code == 403
