"""`docs/openapi.yaml` describes every route, no other, and the answers that they really give."""

import copy
import re
from collections import namedtuple
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import yaml
from jsonschema import Draft202012Validator
from openapi_spec_validator import OpenAPIV31SpecValidator
from quart import Quart

from tailrace_edge.app import Edge
from tailrace_shared.model.problems import STATUS
from tailrace_writer.app import Writer
from tests.support import WebSocket, route, token, unique

DOCS = Path(__file__).parents[2] / "docs"
SPEC = yaml.safe_load((DOCS / "openapi.yaml").read_text())
PROBES = {("GET", "/healthz"), ("GET", "/readyz")}


def operations(role):
    return {
        (method.upper(), path): operation
        for path, item in SPEC["paths"].items()
        for method, operation in item.items()
        if isinstance(operation, dict) and role in operation["tags"]
    }


def closed_components():
    """The schemas leave room for later fields. Today's answers must have none that is not described."""
    components = copy.deepcopy(SPEC["components"])
    for schema in components["schemas"].values():
        if "properties" in schema:
            schema["additionalProperties"] = False
    return components


def check(value, schema):
    Draft202012Validator({**schema, "components": closed_components()}).validate(value)


def test_the_description_is_valid():
    OpenAPIV31SpecValidator(SPEC).validate()


Served = namedtuple("Served", "method path channel")  # `channel`: whether a name may follow the path


def routes_of(server):
    role = MagicMock()  # only the paths are read, so no handler is needed
    app = Quart(__name__, static_folder=None)
    for blueprint in server.blueprints(role):
        app.register_blueprint(blueprint)
    return [Served(each.method, each.path, True) for each in server.routes(role)] + [
        Served(method.encode(), rule.rule.encode(), False)
        for rule in app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
    ]


@pytest.mark.parametrize(("role", "server"), [("edge", Edge), ("writer", Writer)])
def test_it_has_exactly_the_routes_of_each_server(role, server):
    routes = routes_of(server)
    served = {(each.method.decode(), each.path.decode()) for each in routes}
    assert {(method, path.removesuffix("/{channel}")) for method, path in operations(role)} == served | PROBES
    assert {(each.method.decode(), each.path.decode() + "/{channel}") for each in routes if each.channel} == {
        (method, path) for method, path in operations(role) if "{" in path
    }


def test_it_and_the_protocol_page_have_every_error_code():
    assert set(SPEC["components"]["schemas"]["Problem"]["properties"]["code"]["enum"]) == set(STATUS)
    assert set(STATUS) <= set(re.findall(r"`(\w+)`", (DOCS / "reference/protocol.md").read_text()))


@pytest.mark.anyio
async def test_every_described_answer_is_given_and_fits_its_schema(stack):
    seen = set()

    async def call(role, method, path, channel=None, *, query=(), **options):
        name = path.split("/")[2] if path.startswith("/v1/") else None
        target = route(name, channel, **dict(query)) if name else path
        responses = operations(role)[method, path]["responses"]
        async with (
            getattr(stack, role).client() as client,
            client.stream(method, target, **options) as answer,
        ):
            status = str(answer.status_code) if answer.status_code < 400 else "default"
            described = (
                SPEC["components"]["responses"]["problem"] if status == "default" else responses[status]
            )
            seen.add((role, method, path, status))
            if "content" not in described:
                assert await answer.aread() == b""
                return answer
            kind = answer.headers["content-type"].partition(";")[0]
            schema = described["content"][kind]["schema"]
            if kind.endswith("json"):
                await answer.aread()
                check(answer.json(), schema)
            return answer

    channel, guest = unique("keep3"), unique("guest")
    ids = await stack.publish(channel, range(4))
    item = {
        "channel": channel,
        "data": "/w==",
        "encoding": "base64",
        "event": "e",
        "sender": "s",
        "info": {},
        "key": "k",
    }
    check(item, {"$ref": "#/components/schemas/Item"})
    await call("writer", "POST", "/v1/publish", json=[item, {"channel": "*", "data": 1}])
    for role in ("edge", "writer"):
        for _, path in PROBES:
            await call(role, "GET", path)
        for _ in range(2):
            await call(
                role, "POST", "/v1/publish/{channel}", guest, json=1, headers={"Idempotency-Key": role}
            )
        page = await call(role, "GET", "/v1/history/{channel}", channel, query={"after": ids[0]})
        assert page.json()["gap"]
        await call(role, "GET", "/v1/history/{channel}", "unruled")
    await call("writer", "DELETE", "/v1/history/{channel}", channel, query={"id": ids[3]})
    for name in (channel, unique()):
        await call("writer", "GET", "/v1/channels/{channel}", name)
    await call("writer", "DELETE", "/v1/channels/{channel}", guest)
    script = await call("edge", "GET", "/v1/client.js")
    await call("edge", "GET", "/v1/client.js", headers={"If-None-Match": script.headers["etag"]})
    for name in ("sse", "iframe", "poll"):
        await call("edge", "GET", f"/v1/{name}", query={"channel": channel, "last": 3})
        await call("edge", "GET", f"/v1/{name}/{{channel}}", channel, query={"after": ids[0]})

    await stack.publish(guest, [1])  # or erasing it again would tell nobody
    ws, private = WebSocket(stack.edge), unique("private")
    async with ws.open(ws.target(channel, after=ids[0])) as events:
        received = await events.take(5)
        seen.add(("edge", "GET", "/v1/ws/{channel}", str(events.socket.response.status_code)))
    async with ws.subscribe(private, guest, token=token(subscribe=[private])) as events:
        await events.command("token", token=token())
        await stack.erase(guest)
        received += await events.take(2)
        seen.add(("edge", "GET", "/v1/ws", str(events.socket.response.status_code)))
    for event in received:
        check(event, {"$ref": "#/components/schemas/Event"})
    assert {e.type for e in received} == {
        "subscribed",
        "gap",
        "message",
        "retracted",
        "unsubscribed",
        "deleted",
    }

    assert {answer for answer in seen if answer[3] != "default"} == {
        (role, method, path, status)
        for role in ("edge", "writer")
        for (method, path), operation in operations(role).items()
        for status in operation["responses"].keys() - {"default"}
    }
