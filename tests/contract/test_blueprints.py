"""What Quart's blueprints serve is guarded and answered like the route table."""

import pytest

from tests.support import RawHttp, problem
from tests.support.raw_streams import HANDSHAKE

pytestmark = pytest.mark.anyio

PATHS = ["/healthz", "/v1/client.js"]


async def test_the_browser_client_is_cached_by_its_content(stack):
    first, second = [await edge.request("GET", "/v1/client.js?round=1") for edge in stack.edges[:2]]
    assert first.headers["content-type"] == "text/javascript; charset=utf-8"
    assert first.headers["etag"] == second.headers["etag"]
    for known, status, body in [(first.headers["etag"], 304, b""), ('"older"', 200, first.content)]:
        response = await stack.edge.request("GET", "/v1/client.js", headers={"If-None-Match": known})
        assert (response.status_code, response.content) == (status, body)
        assert response.headers["cache-control"] == "public, max-age=300"
        assert response.headers["access-control-allow-origin"] == "*"


@pytest.mark.parametrize("path", PATHS)
async def test_methods_and_bodies(stack, path):
    whole, headers_only = [await stack.edge.request(method, path) for method in ("GET", "HEAD")]
    assert int(headers_only.headers["content-length"]) == whole.num_bytes_downloaded > 0
    preflight, wrong = [await stack.edge.request(method, path) for method in ("OPTIONS", "POST")]
    assert (preflight.status_code, preflight.headers["access-control-allow-methods"]) == (204, "GET")
    assert (problem(wrong), wrong.headers["allow"]) == ((405, "method_not_allowed"), "GET")
    assert problem(await stack.edge.request("GET", path, content=b"x")) == (413, "too_large")


@pytest.mark.parametrize("path", PATHS)
def test_targets_are_read_as_they_were_sent(stack, path):
    def status(target, headers=None):
        with RawHttp(stack.edge) as http:
            http.send(http.request("GET", target, headers))
            return http.response().status_code

    assert {status(f"{path}/"), status(f"http://x{path}?%ff"), status(path, {"Host": "a..b"})} == {200}
    assert {status(each) for each in (f"/{path}", f"{path}//", f"{path}/x", path.replace("t", "%74"))} == {
        404
    }
    assert status(path, HANDSHAKE) == 400
