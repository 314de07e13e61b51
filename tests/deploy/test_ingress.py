"""The Ingress, as Traefik reads it from a real API server, in front of a real edge."""

import asyncio
import json
import ssl
import subprocess

import httpx
import pytest
import websockets

from tests.support import PATIENCE, Process, eventually, free_port, require, route, token, unique

from .control_plane import control_plane
from .manifests import Manifests
from .programs import fetched

pytestmark = [pytest.mark.deploy, pytest.mark.anyio, pytest.mark.timeout(400)]

HOST = "tailrace.example.com"


@pytest.fixture
def lane():
    return "fast"


@pytest.fixture
def stack(build_stack):
    return build_stack()


@pytest.fixture
def traefik(tmp_path, stack):
    """Traefik with its access log on, and with 1 s to read a request in place of its default 60 s."""
    key, certificate = tmp_path / "tls.key", tmp_path / "tls.crt"
    request = f"req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=DNS:{HOST}"
    command = [require("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    ingress = Manifests("overlays/own-redis").of("Ingress")["edge"]
    del ingress["metadata"]["namespace"]
    ports = [{"name": "http", "port": stack.edge.port}]
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "edge"}}
    service["spec"] = {"type": "ExternalName", "externalName": "127.0.0.1", "ports": ports}
    kind = {"apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": {"name": "traefik"}}
    kind["spec"] = {"controller": "traefik.io/ingress-controller"}
    port = free_port()
    flags = [
        "--global.checknewversion=false",
        f"--entrypoints.web.address=127.0.0.1:{port}",
        "--entrypoints.web.transport.respondingtimeouts.readtimeout=1s",
        "--providers.kubernetesingress.allowexternalnameservices",
        "--accesslog",
        "--log.level=INFO",
    ]
    with control_plane(tmp_path) as kubectl:
        kubectl("create", "secret", "tls", "tailrace-tls", "--cert", certificate, "--key", key, check=True)
        for each in (kind, service, ingress):
            kubectl("apply", "--filename=-", input=json.dumps(each), check=True)
        options = {"log_path": tmp_path / "traefik.log", "env": {"KUBECONFIG": str(tmp_path / "kubeconfig")}}
        with stack.own(Process([fetched("traefik"), *flags], port=port, **options)) as traefik:
            traefik.trust = ssl.create_default_context(cafile=certificate)
            yield traefik


async def test_streams_pass_at_once_and_last_and_no_token_is_logged(stack, traefik):
    channel = unique("private")
    secret = token(subscribe=[channel])
    url, named = f"https://127.0.0.1:{traefik.port}", {"extensions": {"sni_hostname": HOST}}
    options = {"headers": {"Host": HOST}, "verify": traefik.trust, "trust_env": False, "timeout": PATIENCE}

    async with httpx.AsyncClient(base_url=url, **options) as client, asyncio.timeout(2 * PATIENCE):

        async def routed():
            try:
                return (await client.get("/v1/client.js", **named)).is_success
            except httpx.ConnectError:  # Traefik has only its own certificate so far
                return False

        await eventually(routed, "Traefik to read the Ingress")
        target = f"wss://{HOST}{route('ws', channel, token=secret)}"
        async with (
            client.stream("GET", route("sse", channel, token=secret), **named) as stream,
            websockets.connect(
                target, host="127.0.0.1", port=traefik.port, ssl=traefik.trust, proxy=None
            ) as socket,
        ):
            assert json.loads(await socket.recv())["type"] == "subscribed"
            [first] = await stack.publish(channel, ["first"])
            idle = await client.get(route("poll", channel, token=secret, after=first, timeout=2), **named)
            assert idle.is_success and idle.elapsed.total_seconds() > 1
            await stack.publish(channel, ["second"])
            assert [json.loads(await socket.recv())["data"] for _ in range(2)] == ["first", "second"]
            assert await anext(line async for line in stream.aiter_lines() if "second" in line)

        stack.edge.kill()  # a proxy logs the most on a failure
        assert (await client.get(route("sse", channel, token=secret), **named)).status_code == 502
        assert (await client.get("/readyz?not=ours", **named)).status_code == 404
    await eventually(lambda: "/readyz?not=ours" in traefik.log, "the access log, which does hold queries")
    assert secret not in traefik.log
