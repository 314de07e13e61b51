"""What a writer serves at /console, and when."""

import pytest

from tests.support import bearer, problem

pytestmark = pytest.mark.anyio


async def test_there_is_no_console_unless_it_is_asked_for(stack):
    for server in stack.writer, stack.edge:
        assert (await server.request("GET", "/console")).status_code == 404


async def test_the_files_are_confined_and_a_copied_ticket_opens_nothing(build_stack, lane):
    env = {"TAILRACE_CONSOLE": "true", "TAILRACE_DEV_TICKET": "0:copied"}
    async with build_stack(lane=lane, edges=0, env=env).writer.client(authorized=False) as client:
        for path, kind in ("/console", "text/html"), ("/console/screens/bans.js", "text/javascript"):
            answer = await client.get(path)
            assert answer.headers["content-type"] == f"{kind}; charset=utf-8"
            policy = answer.headers["content-security-policy"]
            assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
            assert "unsafe" not in policy
            unchanged = await client.get(path, headers={"If-None-Match": answer.headers["etag"]})
            assert (unchanged.status_code, answer.headers["cache-control"]) == (304, "no-cache")
        assert problem(await client.get("/console/%2e%2e/serving.py")) == (404, "not_found")
        assert problem(await client.post("/console/ticket", headers=bearer("copied"))) == (404, "not_found")
        assert problem(await client.get("/v1/status")) == (401, "unauthorized")
