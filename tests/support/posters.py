"""The two ways in which a client posts through an edge, with one form of answer."""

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
        target = route("publish", channel, **fields)
        response = await self.edge.request("POST", target, json=data, headers=headers)
        if response.is_success:
            return Event(response.json(), type="ok")
        if problem(response)[0] in (429, 503):
            assert int(response.headers["retry-after"]) == response.json()["retry_after"]
        return Event(response.json(), type="error")


class WebSocketPoster(HttpPoster):
    name = "command"

    async def post(self, channel, data, *, token=None, key=None, headers=None, **fields):
        fields = {name: value for name, value in {**fields, "key": key}.items() if value is not None}
        async with WebSocket(self.edge).open(headers=bearer(token) | (headers or {})) as events:
            return await events.command("publish", ref=1, channel=channel, data=data, **fields)


POSTERS = [HttpPoster, WebSocketPoster]
