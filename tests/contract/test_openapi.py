"""`docs/openapi.yaml` describes every route, no other, and the answers that they really give."""

import copy
import json
import re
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
from tests.support import WebSocket, bearer, eventually, token, unique
from tests.support.lively import PARTY_RULE, member_token
from tests.support.receivers import HOOK_ENV, Receiver, webhook

DOCS = Path(__file__).parents[2] / "docs"
SPEC = yaml.safe_load((DOCS / "openapi.yaml").read_text())
PROBES = {("GET", "/healthz"), ("GET", "/readyz")}
TAKE_NO_NAME = {"/healthz", "/readyz", "/v1/client.js", "/v1/counts", "/v1/firehose", "/v1/messages"}
TAKE_NO_NAME |= {"/v1/status", "/v1/hidden"}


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


def routes_of(server):
    role = MagicMock()  # only the paths are read, so no handler is needed
    app = Quart(__name__, static_folder=None)
    for blueprint in server.blueprints(role):
        app.register_blueprint(blueprint)
    return {(each.method.decode(), each.path.decode()) for each in server.routes(role)} | {
        (method, rule.rule)
        for rule in app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
    }


@pytest.mark.parametrize(("role", "server"), [("edge", Edge), ("writer", Writer)])
def test_it_has_exactly_the_routes_of_each_server(role, server):
    described = {(method, path.partition("/{")[0]) for method, path in operations(role)}
    assert described == routes_of(server) | PROBES
    named = {(method, path.partition("/{")[0]) for method, path in operations(role) if "{" in path}
    assert named == {(method, path) for method, path in described if path not in TAKE_NO_NAME}


def test_it_and_the_protocol_page_have_every_error_code():
    assert set(SPEC["components"]["schemas"]["Problem"]["properties"]["code"]["enum"]) == set(STATUS)
    assert set(STATUS) <= set(re.findall(r"`(\w+)`", (DOCS / "reference/protocol.md").read_text()))


class Caller:
    """Checks each answer against the description, and keeps which have been seen."""

    def __init__(self, stack):
        self.stack, self.seen = stack, set()

    async def __call__(self, role, method, path, name=None, *, query=(), **options):
        target = re.sub(r"{\w+}", name or "", path)
        operation = operations(role)[method, path]
        parameters = [*SPEC["paths"][path].get("parameters", ()), *operation.get("parameters", ())]
        assert dict(query).keys() <= {resolved(parameter)["name"] for parameter in parameters}
        async with (
            getattr(self.stack, role).client() as client,
            client.stream(method, target, params=dict(query), **options) as answer,
        ):
            status = str(answer.status_code) if answer.status_code < 400 else "default"
            described = resolved(operation["responses"][status])
            self.seen.add((role, method, path, status))
            if "content" not in described:
                assert await answer.aread() == b""
                return answer
            kind = answer.headers["content-type"].partition(";")[0]
            schema = described["content"][kind]["schema"]
            if kind.endswith("json"):
                body = await answer.aread()
                documents = body.splitlines() if kind.endswith("ndjson") else [body]
                assert documents
                for document in filter(None, documents):
                    check(json.loads(document), schema)
            return answer


def resolved(part):
    if "$ref" not in part:
        return part
    *_, section, name = part["$ref"].split("/")
    return SPEC["components"][section][name]


async def publish_and_read(call, stack):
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
        await call(role, "GET", "/v1/history/{channel}", channel, headers={"If-None-Match": "*"})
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


async def edit_and_count(call):
    thread, author = unique("filtered-thread"), bearer(token(publish=["*"]))
    hold = {"json": {"status": 202}, "headers": author}
    await call("edge", "POST", "/v1/publish/{channel}", thread, **hold)
    for role, headers in ("edge", author), ("writer", {}):
        about = {"sender": "u1", "info": '{"name": "Amber Heron"}'}
        posted = await call(
            role, "POST", "/v1/publish/{channel}", thread, query=about, json=1, headers=headers
        )
        one = {"query": {"id": posted.json()["id"]}}
        await call("edge", "PUT", "/v1/history/{channel}", thread, **one, **hold)
        await call(role, "PUT", "/v1/history/{channel}", thread, **one, content=b"\xff", headers=headers)
        page = await call(role, "GET", "/v1/history/{channel}", thread, **one)
        assert page.json()["messages"][0]["edited"]
        counts = await call(role, "GET", "/v1/counts", query={"channel": thread})
        unchanged = {"If-None-Match": counts.headers["etag"]}
        await call(role, "GET", "/v1/counts", query={"channel": thread}, headers=unchanged)
        await call(role, "DELETE", "/v1/history/{channel}", thread, **one, headers=headers)


async def moderate(call):
    thread, terms = unique("thread"), {"match": "thread:*", "for": "1d", "reason": "Spam"}
    check(terms, {"$ref": "#/components/schemas/BanTerms"})
    await call("writer", "POST", "/v1/publish/{channel}", thread, query={"sender": "spammer"}, json=1)
    await call("writer", "PUT", "/v1/bans/{sender}", "spammer", json=terms)
    await call("writer", "PUT", "/v1/bans/{sender}", "troll")
    assert len((await call("writer", "GET", "/v1/bans")).json()["bans"]) == 2
    assert (await call("writer", "GET", "/v1/bans", query={"limit": 1})).json()["cursor"]
    for method in "GET", "DELETE":
        await call("writer", method, "/v1/bans/{sender}", "spammer")
    for method in "PUT", "GET", "DELETE":
        await call("writer", method, "/v1/locks/{channel}", thread)
    await call("writer", "POST", "/v1/revocations/{sender}", "spammer")
    for name in "channels", "senders", "status", "hidden":
        await call("writer", "GET", f"/v1/{name}")
    await call("writer", "GET", "/v1/rules/{channel}", thread)
    await call("writer", "GET", "/v1/senders/{sender}", "spammer")
    some = {"match": "thread:*", "since": "1d"}
    await call("writer", "GET", "/v1/messages", query=some | {"sender": "spammer"})
    await call("writer", "DELETE", "/v1/senders/{sender}", "spammer", query=some)


async def hear_everything(call, stack, receiver):
    thread, erased = unique("thread"), unique("thread")
    kept, retracted = await stack.publish(thread, range(2))
    await stack.edit(thread, kept, "new")
    await stack.retract(thread, retracted)
    await stack.publish(erased, [1])
    await stack.erase(erased)
    page = await call("writer", "GET", "/v1/firehose", query={"after": 0, "match": "thread:*", "limit": 1000})
    assert {event["type"] for event in page.json()["events"]} >= {"message", "edited", "retracted", "deleted"}
    await call("writer", "GET", "/v1/webhooks")
    await call("writer", "PUT", "/v1/webhooks/{name}", "site", json={"cursor": "0"})

    async def failing():
        return (await call("writer", "GET", "/v1/webhooks/{name}", "site")).json()["skip_to"]

    await eventually(failing, "the webhook to fail")
    described, request = SPEC["webhooks"]["events"]["post"], receiver.calls[-1]
    check(request.json(), described["requestBody"]["content"]["application/json"]["schema"])
    assert {header["name"] for header in described["parameters"]} <= request.headers.keys()


async def subscribe(call, stack):
    channel, guest, private = unique("keep3"), unique("guest"), unique("private")
    ids = await stack.publish(channel, range(5))
    await stack.retract(channel, ids[4])
    await stack.publish(guest, [1])  # or erasing it would tell nobody
    ws = WebSocket(stack.edge)
    async with ws.open(ws.target(channel, after=ids[0])) as events:
        received = await events.take(5)
        await stack.edit(channel, ids[3], "new")
        received += await events.take(1)
        call.seen.add(("edge", "GET", "/v1/ws/{channel}", str(events.socket.response.status_code)))
    async with ws.subscribe(private, guest, token=token(subscribe=[private])) as events:
        await events.command("token", token=token())
        await stack.erase(guest)
        received += await events.take(2)
        call.seen.add(("edge", "GET", "/v1/ws", str(events.socket.response.status_code)))
    for event in received:
        check(event, {"$ref": "#/components/schemas/Event"})
    kinds = {"subscribed", "gap", "message", "edited", "retracted", "unsubscribed", "deleted"}
    assert {event.type for event in received} == kinds


async def be_present(call, stack, receiver):
    channel, ws = unique("party"), WebSocket(stack.edge)
    async with ws.subscribe(channel, token=member_token("ann")) as events:
        received = [await events.next()]
        async with ws.subscribe(channel, token=member_token("bob")):
            for role, headers in ("edge", bearer(member_token("bob"))), ("writer", {}):
                options = {"query": {"event": "typing", "sender": "s", "info": "1"}, "content": b"\xff"}
                await call(role, "POST", "/v1/signal/{channel}", channel, **options, headers=headers)
                await call(role, "GET", "/v1/presence/{channel}", channel, headers=headers)
            while not {"members", "joined", "encoding"} <= {name for event in received for name in event}:
                received.append(await events.next())
    for event in received:
        check(event, {"$ref": "#/components/schemas/Event"})
    await eventually(lambda: receiver.calls, "the channel to be occupied")
    check(receiver.calls[0].json(), {"$ref": "#/components/schemas/Delivery"})


async def lose_everything(call, stack):
    cursor = (await call("writer", "GET", "/v1/firehose")).json()["cursor"]
    stack.redis.call("FLUSHALL")

    async def told():
        page = await call("writer", "GET", "/v1/firehose", query={"after": cursor, "timeout": 0})
        return page.is_success and page.json()["events"]

    assert (await eventually(told, "the gap"))[0]["channel"] is None


@pytest.mark.anyio
async def test_every_described_answer_is_given_and_fits_its_schema(build_stack, site, lane):
    with Receiver() as receiver, Receiver() as doorman:
        receiver.reply = (500, b"")
        hooks = webhook("site", receiver.url) + webhook("door", doorman.url, "party:*") + "occupancy = true\n"
        stack = build_stack(lane=lane, config=PARTY_RULE + site.rules + hooks, env=HOOK_ENV)
        call = Caller(stack)
        await publish_and_read(call, stack)
        await edit_and_count(call)
        await moderate(call)
        await hear_everything(call, stack, receiver)
        await subscribe(call, stack)
        await be_present(call, stack, doorman)
        await lose_everything(call, stack)
    described = {
        (role, method, path, status)
        for role in ("edge", "writer")
        for (method, path), operation in operations(role).items()
        for status, response in operation["responses"].items()
        if role == "edge" or not response.get("description", "").startswith("Only on an edge")
    }
    assert {each for each in call.seen if each[3] != "default"} == {
        each for each in described if each[3] != "default"
    }
