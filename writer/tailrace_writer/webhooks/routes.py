"""/v1/webhooks, for holders of the API key. Any writer answers, from Redis, and none shows a URL."""

import asyncio
from collections.abc import Callable
from functools import partial
from urllib.parse import unquote

import msgspec
import structlog
from msgspec import Struct

from tailrace_shared.http.request import Request
from tailrace_shared.http.response import NO_STORE, Response
from tailrace_shared.http.routes import Route
from tailrace_shared.model import jsontext
from tailrace_shared.model.problems import Problem, quoted

from .courier import Courier
from .service import Webhooks

logger = structlog.get_logger()

_BODY_BYTES = 64 * 1024  # a cursor grows with the partitions, to 20 KB


class _Move(Struct):
    cursor: str | int  # a bare 0 will do for "0"


_MOVE = msgspec.json.Decoder(_Move)


def webhook_routes(webhooks: Webhooks, admit: Callable[[Request], int]) -> list[Route]:
    """`admit` checks the key."""
    return [
        Route(b"GET", b"/v1/webhooks", partial(_show, webhooks), admit=admit),
        Route(
            b"PUT",
            b"/v1/webhooks",
            partial(_move, webhooks),
            admit=lambda request: admit(request) or _BODY_BYTES,
        ),
    ]


async def _show(webhooks: Webhooks, request: Request) -> Response:
    if request.rest:
        return Response(200, jsontext.encode(await _facts(webhooks, _named(webhooks, request))))
    each = await asyncio.gather(*(_facts(webhooks, courier) for courier in webhooks.couriers.values()))
    return Response(200, jsontext.encode({"webhooks": each}))


async def _move(webhooks: Webhooks, request: Request) -> Response:
    courier, firehose, log = _named(webhooks, request), webhooks.firehose, webhooks.log
    text = str(jsontext.decode(_MOVE, jsontext.as_utf8(request.body), "the body").cursor).strip()
    if not text:
        raise Problem("bad_cursor", 'the cursor is empty; give one from the firehose, "now" or "0"')
    cursor = await (firehose.now() if text.lower() == "now" else firehose.resolve(text))
    await log.with_retries(lambda: courier.bookmarks.move(cursor))
    logger.info("a webhook's cursor was moved", webhook=courier.webhook.name)
    return Response(204, b"", NO_STORE)


async def _facts(webhooks: Webhooks, courier: Courier) -> dict[str, object]:
    bookmark = await webhooks.log.with_retries(lambda: webhooks.bookmark(courier))
    lag = await webhooks.firehose.lag(bookmark.cursor)
    error = bookmark.error or await webhooks.log.with_retries(lambda: webhooks.occupancy_error(courier))
    return {
        "name": courier.webhook.name,
        "match": courier.webhook.match,
        "cursor": bookmark.cursor,
        "lag": round(lag.seconds, 3),
        "last_error": error or None,
        "skip_to": (bookmark.error and bookmark.end) or None,
    }


def _named(webhooks: Webhooks, request: Request) -> Courier:
    name = unquote(request.rest)
    if (courier := webhooks.couriers.get(name)) is None:
        raise Problem("not_found", f"this writer's config has no webhook named {quoted(name)}")
    return courier
