"""The steps of docs/start/switching.md: its site is migrated, and its front runs in nginx, with TLS."""

import re
import ssl
import subprocess

import httpx
import pytest
from websockets.asyncio.client import connect

from tests.support import CHECKOUT, PATIENCE, free_port, require
from tests.support.migrating import Migrated

pytestmark = pytest.mark.anyio

PAGE = (CHECKOUT / "docs/start/switching.md").read_text("utf-8")
BACKEND, STRANGER = "127.0.10.1", "127.0.11.1"
BEFORE, FRONT = (
    each.replace("10.0.0.0/8", "127.0.10.0/24") for each in re.findall(r"(?s)```nginx\n(.*?)```", PAGE)
)


@pytest.fixture
def site(build_stack, nginx, tmp_path):
    """The front's port, the TLS context that trusts it, and the stack behind it."""
    migrated = Migrated(tmp_path, BEFORE)
    assert migrated.status == 0
    flags = re.search(r"tailrace writer .*(--trusted-proxy) (\S+)", PAGE).groups()
    stack, port = build_stack(config=migrated.text, flags=flags), free_port()
    certificate = "req -x509 -newkey ed25519 -nodes -subj /CN=example.com -addext subjectAltName=IP:127.0.0.1"
    command = [
        require("openssl"),
        *certificate.split(),
        "-out",
        "example.com.pem",
        "-keyout",
        "example.com.key",
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    front = FRONT.replace(":8080;", f":{stack.edge.port};").replace(":8081;", f":{stack.writer.port};")
    nginx(front.replace("listen 443", f"listen 127.0.0.1:{port}"), port)
    return port, ssl.create_default_context(cafile=tmp_path / "example.com.pem"), stack


async def test_a_site_is_switched(site):
    port, tls, stack = site

    def client(address):
        transport = httpx.AsyncHTTPTransport(verify=tls, local_address=address)
        return httpx.AsyncClient(base_url=f"https://127.0.0.1:{port}", transport=transport, timeout=PATIENCE)

    async with (
        client(BACKEND) as backend,
        client(STRANGER) as visitor,
        connect(f"wss://127.0.0.1:{port}/sub/test", ssl=tls, proxy=None) as socket,
        visitor.stream("GET", "/sub/test", headers={"Accept": "text/event-stream"}) as events,
        visitor.stream("GET", "/sub/test", headers={"TE": "chunked"}) as chunks,
    ):
        forged = await visitor.post("/pub/test", content="forged", headers={"X-Forwarded-For": BACKEND})
        assert forged.status_code == 403
        for text in ("one", "two"):
            assert (await backend.post("/pub/test", content=text)).status_code in (201, 202)
        assert [await socket.recv(), await socket.recv()] == ["one", "two"]
        assert await anext(line async for line in events.aiter_lines() if line[:5] == "data:") == "data: one"
        assert "etag" not in chunks.headers and (await anext(chunks.aiter_text())).startswith("one")

        first = await visitor.get("/sub/test")
        position = {
            "If-Modified-Since": first.headers["last-modified"],
            "If-None-Match": first.headers["etag"],
        }
        assert (first.text, (await visitor.get("/sub/test", headers=position)).text) == ("one", "two")

    assert (await stack.edge.request("GET", "/v1/history/test")).status_code == 401
    assert (await stack.writer.request("POST", "/pub/test", content="x", authorized=False)).status_code == 401
