"""The two ways in which a client posts, edits and retracts through an edge, with one form of answer."""

from .events import Event
from .problems import problem
from .tokens import bearer
from .transports import WebSocket, route


class HttpPoster:
    name = "post"

    def __init__(self, edge):
        self.edge = edge

    def on(self, edge):
        return type(self)(edge)

    async def post(self, channel, data, *, token=None, key=None, headers=None, **fields):
        """The answer as a WebSocket would give it: an `ok` with `id`, or an `error` with `code`."""
        headers = bearer(token) | ({"Idempotency-Key": key} if key else {}) | (headers or {})
        return await self._ask("POST", route("publish", channel, **fields), json=data, headers=headers)

    async def edit(self, channel, target, data, *, token=None, key=None):
        headers = bearer(token) | ({"Idempotency-Key": key} if key else {})
        return await self._ask("PUT", route("history", channel, id=target), json=data, headers=headers)

    async def retract(self, channel, target, *, token=None):
        return await self._ask("DELETE", route("history", channel, id=target), headers=bearer(token))

    async def _ask(self, method, target, **options):
        response = await self.edge.request(method, target, **options)
        if response.is_success:
            return Event(response.json() if response.content else {}, type="ok")
        if problem(response)[0] in (429, 503):
            assert int(response.headers["retry-after"]) == response.json()["retry_after"]
        return Event(response.json(), type="error")


class WebSocketPoster(HttpPoster):
    name = "command"

    async def post(self, channel, data, *, token=None, key=None, headers=None, **fields):
        return await self._command("publish", token, headers, channel=channel, data=data, key=key, **fields)

    async def edit(self, channel, target, data, *, token=None, key=None):
        return await self._command("edit", token, None, channel=channel, target=target, data=data, key=key)

    async def retract(self, channel, target, *, token=None):
        return await self._command("retract", token, None, channel=channel, target=target)

    async def _command(self, op, token, headers, **fields):
        fields = {name: value for name, value in fields.items() if value is not None or name == "data"}
        async with WebSocket(self.edge).open(headers=bearer(token) | (headers or {})) as events:
            return await events.command(op, ref=1, **fields)


POSTERS = [HttpPoster, WebSocketPoster]
