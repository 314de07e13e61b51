"""Locations that speak the push stream module's protocol, and what a client does at them."""

import json
from contextlib import asynccontextmanager
from urllib.parse import urlencode

from .endless import Body
from .stack import RULES

JSON = (
    '{"id":~id~,"channel":"~channel~","text":"~text~","tag":"~tag~","time":"~time~","eventid":"~event-id~"}'
)
SCRIPT = "<script>p(~id~,'~channel~','~text~','~event-id~','~time~','~tag~');</script>"
_ARGUMENTS = {
    "last_received_message_time": "{arg.time}",
    "last_received_message_tag": "{arg.tag}",
    "last_event_id": "{arg.eventid}",
}
_PAGE = {"header_template": "<body>", "footer_template": "</body>", "default_type": "text/html"}
_LOCATIONS = {
    "plain": {},
    "sub": {**_PAGE, **_ARGUMENTS, "message_template": SCRIPT},
    "lines": {"message_template": JSON + "\n"},
    "brief": {
        "header_template": "H;",
        "message_template": "~id~|~channel~|~text~|~size~;",
        "footer_template": "F;",
        "ping_message_interval": "100ms",
        "ping_message_text": "hi",
        "subscriber_connection_ttl": "600ms",
        "longpolling_connection_ttl": "100ms",
        "timeout_with_body": True,
    },
    "padded": {"header_template": "H", "padding_by_user_agent": "Old,250,120", "user_agent": "{arg.ua}"},
    "ev": {"transports": "eventsource", "message_template": JSON, **_ARGUMENTS},
    "ev-plain": {"transports": "eventsource", "header_template": "a\nb", "ping_message_interval": "300ms"},
    "lp": {"transports": "long-polling", "message_template": JSON, "allowed_origins": "*"},
    "lp-brief": {
        "transports": "long-polling",
        "message_template": JSON,
        "subscriber_connection_ttl": "100ms",
    },
    "jsonp": {"transports": "long-polling", "message_template": JSON, **_ARGUMENTS},
    "poll": {"transports": "polling", "message_template": JSON, "channel_deleted_message_text": "Gone"},
    "ws-brief": {
        "transports": "websocket",
        "header_template": "H",
        "footer_template": "F",
        "subscriber_connection_ttl": "100ms",
    },
    "ws": {"transports": "websocket", "message_template": JSON, **_ARGUMENTS},
    "ws-pub": {"transports": "websocket", "message_template": JSON, "websocket_allow_publish": True},
    "guarded": {
        "transports": "polling",
        "authorized_channels_only": True,
        "wildcard_channel_prefix": "open:all",
        "wildcard_channel_max_qtd": 1,
        "max_channel_id_length": 30,
    },
    "both": {"role": "pubsub", "transports": "polling", "client_max_body_size": 100},
    "pub": {"role": "publisher", "admin": True},
    "xml": {"default_type": "application/xml"},
    "single": {"max_subscribers_per_channel": 1},
}


def _table(name, keys):
    keys = {"protocol": "push-stream", "role": "subscriber", "path": f"/{name}/{{channel}}", **keys}
    return "[[locations]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


CONFIG = "".join(_table(name, keys) for name, keys in _LOCATIONS.items()) + RULES


async def say(stack, channel, *texts):
    for text in texts:
        response = await stack.post(channel, content=text, headers={"Content-Type": "text/plain"})
        assert response.is_success, response.text


def objects(body):
    """A long poll's messages, split as pushstream.js splits them."""
    return [json.loads(each) for each in body.replace("}{", "}\r\n{").split("\r\n") if each]


def texts(response):
    return [each["text"] for each in objects(response.text)]


def echo(response):
    return {"If-Modified-Since": response.headers["last-modified"], "If-None-Match": response.headers["etag"]}


def js_query(message=None, **more):
    """The query of pushstream.js after `message`, whose tag has been through `Number()`."""
    tag, time = (f"{float(message['tag']):.0f}", message["time"]) if message else ("", "")
    return urlencode({"tag": tag, "time": time, "eventid": "", **more, "_": 1}).replace("+", "%20")


@asynccontextmanager
async def streaming(edge, target, headers=None):
    async with edge.client() as client, client.stream("GET", target, headers=headers) as response:
        assert response.status_code == 200, response.headers
        yield Body(response, text=True)
