"""The Quart app: a service's route table, and beside it ordinary blueprints.

The service admits every request, so blueprints share its limits, CORS, and answers to OPTIONS and mistakes.
"""

from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

import quart
from werkzeug.exceptions import HTTPException

from tailrace_shared.http.routes import Service, failure

from .exchange import Exchange, as_quart

# Quart's router merges slashes, mangles bad UTF-8 and fails on odd targets. So requests for the route table
# reach Quart under this one path, which no client can send, and the table reads the target as it was sent.
_TABLE = "/route table"


class App(quart.Quart):
    def __init__(self, service: Service, blueprints: Iterable[quart.Blueprint], *, keep_alive: bool) -> None:
        """Without `keep_alive`, a proxy's next request comes on a new connection, and so to the fast lane."""
        super().__init__("tailrace", static_folder=None)
        self.service = service
        self._keep_alive = keep_alive
        self.config.update(RESPONSE_TIMEOUT=None, MAX_CONTENT_LENGTH=None, PROVIDE_AUTOMATIC_OPTIONS=False)
        self.url_map.strict_slashes = self.url_map.merge_slashes = False
        for blueprint in blueprints:
            self.register_blueprint(blueprint)
        service.blueprint_methods = self._methods
        self.add_url_rule(_TABLE, "table")
        self.add_websocket(_TABLE, "websocket", _converse)
        self.before_request(_answer)
        self.after_request(_finish)
        self.register_error_handler(Exception, _explain)

    def _methods(self, path: bytes) -> list[bytes]:
        if not path.startswith(b"/") or path.startswith(b"//"):  # the router would mend these
            return []
        methods = self.url_map.bind("").allowed_methods(path.decode())
        return sorted(method.encode() for method in methods if method != "HEAD")

    async def asgi_app(self, scope: Any, receive: Any, send: Any) -> None:
        exchange = Exchange(scope, self.service, self._keep_alive)
        # The router also fails on odd hosts.
        headers = [(name, b"tailrace" if name == b"host" else value) for name, value in scope["headers"]]
        shown = {"path": _TABLE, "method": "GET", "query_string": b""}
        if exchange.is_for_blueprint:
            shown = {"path": unquote(exchange.request.path)}
        await super().asgi_app(scope | shown | {"headers": headers, "exchange": exchange}, receive, send)


def _exchange(current: Any) -> Exchange:
    exchange: Exchange = current.scope["exchange"]
    return exchange


async def _answer() -> quart.Response | None:
    return await _exchange(quart.request).answer()


async def _converse() -> quart.Response | None:
    return await _exchange(quart.websocket).converse()


async def _finish(response: Any) -> Any:
    return _exchange(quart.request).finish(response)


async def _explain(error: Exception) -> quart.Response | HTTPException:
    return error if isinstance(error, HTTPException) else as_quart(failure(error))
