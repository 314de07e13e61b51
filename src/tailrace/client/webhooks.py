"""Webhooks from both ends: their state on a writer, and the requests that they send to a site."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
from standardwebhooks import Webhook, WebhookVerificationError

from tailrace.client.calls import JSON, Call, Servers, encode_json, read_nothing, segment
from tailrace.client.errors import BadWebhook
from tailrace.client.events import Event, read_known
from tailrace.client.tokens import keys_of


@dataclass(frozen=True, slots=True)
class WebhookInfo:
    """`lag` is the age in seconds of the oldest event that has not been delivered, or 0.

    While a request is failing, `last_error` says why, and `skip_to` is the cursor just past that request.
    """

    name: str
    match: str
    cursor: str
    lag: float
    last_error: str | None = None
    skip_to: str | None = None


class _Webhooks(msgspec.Struct):
    webhooks: list[WebhookInfo]


class _Delivery(msgspec.Struct):
    events: list[msgspec.Raw]


def webhooks(servers: Servers) -> Call[list[WebhookInfo]]:
    """How far each webhook of the writer's config has got."""
    request = servers.require_writer().request("GET", "webhooks", ())
    return Call(request, lambda answer: msgspec.json.decode(answer.body, type=_Webhooks).webhooks)


def move_webhook(servers: Servers, name: str, cursor: str) -> Call[None]:
    """Skip or rewind a webhook to a cursor of the firehose, to "now", or to "0" for its oldest event."""
    body = encode_json({"cursor": cursor})
    return Call(
        servers.require_writer().request("PUT", f"webhooks/{segment(name)}", (), JSON, body), read_nothing
    )


def verify_webhook(secret: str, body: bytes, headers: Mapping[str, str]) -> list[Event]:
    """The events of a webhook's request. Raises `BadWebhook` unless it was signed in the last five minutes.

    `secret` is the writers' TAILRACE_HOOK_SECRET; of a list, any may have signed. `body` is the request's, as
    it arrived. An event may come again in a later request. A webhook with `occupancy = true` also gets
    `Occupied` and `Vacated`, whose `id` is None.
    """
    if not (keys := [_signing_key(key) for key in keys_of(secret)]):
        raise ValueError("the hook secret is empty")
    given = dict(headers.items())
    for key in keys:
        try:
            Webhook(key).verify(body, given, json_parse=False)
        except (WebhookVerificationError, UnicodeError) as error:
            cause = str(error)
            continue
        try:
            return read_known(msgspec.json.decode(body, type=_Delivery).events)
        except (msgspec.DecodeError, ValueError):  # a filter's request has the same signature
            raise BadWebhook("the request is signed, but is not a webhook's") from None
    raise BadWebhook(cause)


def _signing_key(secret: str) -> bytes:
    """As the writer reads it: base64 after an optional `whsec_`, and other text as it is."""
    text = secret.removeprefix("whsec_")
    try:
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = secret.encode() if text == secret else b""
    if not key:
        raise ValueError("the hook secret starts with whsec_, so the rest must be base64")
    return key
