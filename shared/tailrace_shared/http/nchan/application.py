"""A location's calls to the site's application: `authorize_url` and its kin."""

import re
from collections.abc import Mapping
from functools import lru_cache
from http import HTTPStatus
from urllib.parse import quote, unquote, urlsplit

import structlog
from msgspec.structs import replace

from tailrace_shared.config.locations.nchan import Headers, NchanLocation
from tailrace_shared.config.locations.templates import Template
from tailrace_shared.http.budget import BUDGET
from tailrace_shared.http.client import Answer, NoAnswer, Outgoing, TooSlow
from tailrace_shared.http.locations import Located
from tailrace_shared.http.request import options
from tailrace_shared.http.response import Response
from tailrace_shared.model.problems import Problem
from tailrace_shared.telemetry import metrics

from .answers import bare, refused
from .channels import channel_ids

logger = structlog.get_logger()

ANSWER_BYTES = 64 * 1024
MOST_CALLS = 10_000  # under way in one worker
_CALL_BYTES = 8192
_TARGET_BYTES = 32 * 1024
_STATUSES = {status.value for status in HTTPStatus if status >= 300}
_HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"}
_NOT_SENT = _HOP_BY_HOP | {b"host", b"content-length", b"expect", b"accept-encoding", b"proxy-authorization"}
_NOT_RETURNED = _HOP_BY_HOP | {b"content-length", b"content-encoding", b"date", b"server"}
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_IN_QUERY = "%&=+/?:@,;!$'()*[]"
_DOTS = re.compile(r"[/\\]\.\.?([/\\;]|\Z)")

_under_way = 0
_host = lru_cache(maxsize=None)(Outgoing)  # one for each that the config names


def described(
    located: Located[NchanLocation], *, subscriber: str = "", publisher: str = "", message_id: str = ""
) -> Located[NchanLocation]:
    """The request with Nchan's variables. `subscriber` and `publisher` are Nchan's names for transports."""
    ids = channel_ids(located, publishing=not subscriber)
    own = {f"nchan_channel_id{number}": each for number, each in enumerate(ids[:4], 1)}
    own |= {
        "nchan_channel_id": ids[0],
        "nchan_subscriber_type": subscriber,
        "nchan_publisher_type": publisher,
    }
    return replace(located, own=own | {"nchan_message_id": message_id, "nchan_prev_message_id": message_id})


async def authorize(located: Located[NchanLocation]) -> Response | None:
    """None if `authorize_url` lets the `described` request in, or else its answer."""
    location = located.location
    try:
        answer = await call(located, location.authorize_url, location.authorize_headers)
    except Problem as problem:
        if isinstance(problem.__cause__, NoAnswer):
            return bare(504 if isinstance(problem.__cause__, TooSlow) else 502, problem)
        return refused(problem)
    if 200 <= answer.status < 300:
        return None
    if not located.own["nchan_subscriber_type"] and not located.request.websocket:
        return refused(Problem("forbidden", f"authorize_url answered {answer.status}"))
    metrics.REFUSALS.add(1, "forbidden")
    lines = [
        b"%b: %b\r\n" % (name, value)
        for name, value in answer.headers.raw
        if name.lower() not in _NOT_RETURNED and not name.lower().startswith(b"access-control-allow-")
    ]
    return Response(answer.status if answer.status in _STATUSES else 403, answer.body, b"".join(lines))


async def call(
    located: Located[NchanLocation],
    url: Template,
    headers: Headers,
    body: bytes | None = None,
    most: int = ANSWER_BYTES,
) -> Answer:
    """A GET, or a POST of `body`, with the client's headers and then `headers`. Raises only `Problem`."""
    global _under_way
    if _under_way >= MOST_CALLS or BUDGET.used > BUDGET.most:
        raise Problem("busy", "too many requests are waiting for the application")
    base = urlsplit(str(url[0]))
    host = _host(origin := f"{base.scheme}://{base.netloc}")
    target, sent = _target(located, (str(url[0])[len(origin) :], *url[1:])), _headers(located, headers)
    size = _CALL_BYTES + len(body or b"") + len(target) + sum(map(len, sent.values()))
    _under_way += 1
    BUDGET.add(size)
    try:
        method, seconds = "GET" if body is None else "POST", located.location.upstream_timeout / 1000
        return await host.send(method, target, sent, body or b"", seconds=seconds, most=most)
    except NoAnswer as error:
        logger.warning(
            "a location's application did not answer", host=base.hostname, cause=str(error), every=10
        )
        raise Problem("unavailable", "the application did not answer") from error
    finally:
        _under_way -= 1
        BUDGET.add(-size)


def _target(located: Located[NchanLocation], template: Template) -> bytes:
    """A value from the request stays within its place in the path or the query."""
    target = ""
    for part in template:
        if isinstance(part, str):
            target += part
        elif "?" in target:
            target += quote(located.value(part), safe=_IN_QUERY if part.source == "query" else "")
        elif part.source == "request_uri" and part is template[-1]:  # its query can cut nothing off
            target += quote(located.value(part), safe=_IN_QUERY)
        else:
            target += quote(located.value(part), safe="/" if part.source == "uri" else "")
    if len(template) > 1 and _DOTS.search(unquote(target.partition("?")[0])):
        raise Problem("forbidden", "the request would lead out of the application's path")
    if "?" not in target and (query := located.request.target.partition(b"?")[2]):
        target += "?" + quote(query, safe=_IN_QUERY)  # as in a subrequest of nginx
    if len(target) > _TARGET_BYTES:
        raise Problem("url_too_long", f"the application's URL would be over {_TARGET_BYTES} bytes long")
    target = target.removesuffix("?")
    return (target if target.startswith("/") else "/" + target).encode()


def _headers(located: Located[NchanLocation], templates: Headers) -> Mapping[bytes, bytes]:
    """Like nginx, it drops a name with an underscore, which CGI would take for the one with a hyphen."""
    given = located.request.headers
    dropped = _NOT_SENT | options(given.get(b"connection", b""))
    headers = {name: value for name, value in given.items() if name not in dropped and b"_" not in name}
    for name, template in templates:
        if _CONTROL.search(value := located.fill(template).encode()):
            raise Problem("forbidden", f"the {name} header would hold a control character")
        # The application would see the value without its spaces, and so judge another channel.
        if any(not isinstance(part, str) and _has_margin(located.value(part)) for part in template):
            raise Problem("forbidden", f"the {name} header would begin or end with a space")
        headers.pop(name.encode(), None)
        if value.strip():
            headers[name.encode()] = value.strip()
    return headers


def _has_margin(text: str) -> bool:
    return text != text.strip(" \t")
