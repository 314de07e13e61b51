"""The keys of a location that speaks Nchan's protocol."""

import re
from typing import ClassVar

from tailrace_shared.config import values
from tailrace_shared.config.tables import Readers

from .location import Location
from .templates import Template, Variable, template

SUBSCRIBER_TRANSPORTS = (
    *("websocket", "eventsource", "chunked", "multipart-mixed"),
    *("intervalpoll", "http-raw-stream", "longpoll"),
)
PUBLISHER_TRANSPORTS = ("http", "websocket")
_USUAL_TRANSPORTS = ("http", "websocket", "eventsource", "longpoll", "chunked", "multipart-mixed")
# What a call to the application may use, beside the request's own variables.
CALL_VARIABLES = (
    *("nchan_channel_id", "nchan_channel_id1", "nchan_channel_id2", "nchan_channel_id3", "nchan_channel_id4"),
    *("nchan_subscriber_type", "nchan_publisher_type", "nchan_message_id", "nchan_prev_message_id"),
)
MOST_FIRST_MESSAGE = 32
_CALLS = ("authorize", "publisher_upstream", "subscribe", "unsubscribe")
_FRAMING_HEADERS = ("connection", "content-length", "transfer-encoding", "upgrade", "te", "expect")

Headers = tuple[tuple[str, Template], ...]  # names in lower case; an empty value removes the header


def _time(value: object) -> int:
    """In milliseconds. As in Nchan, 0 is never."""
    return 0 if str(value).strip().lower() in ("0", "0s", "off") else values.duration(value)


def _any_text(value: object) -> str:
    return "" if value == "" else values.text(value)


def _line(value: object) -> str:
    if re.search(r"[\r\n]", text := _any_text(value)):
        raise ValueError("it must be one line")
    return text


def _header_name(value: object) -> str:
    if not re.fullmatch(r"[\w-]+", name := values.text(value).strip().lower(), re.ASCII):
        raise ValueError(f"{name!r} is not the name of a header")
    if name in _FRAMING_HEADERS:
        raise ValueError(f"the {name} header cannot be set")
    return name


def _headers(value: object) -> Headers:
    if not isinstance(value, dict):
        raise ValueError('it must be a table, such as {X-Channel-Id = "{nchan_channel_id}"}')
    return tuple(
        (_header_name(name), template(text, CALL_VARIABLES) if _line(text) else ())
        for name, text in value.items()
    )


def _url(value: object) -> Template:
    url = template(values.text(value).strip(), CALL_VARIABLES)
    if isinstance(url[0], Variable) or (len(url) > 1 and not re.match(r"\w+://[^/?#]+[/?]", url[0])):
        raise ValueError("a variable may stand only in the path or the query, after the host and a /")
    values.http_url(url[0])
    if any(isinstance(part, str) and re.search(r"[^!-~]|#", part) for part in url):
        raise ValueError("write spaces, # and other alphabets in percent-encoding")
    return url


def _first_message(value: object) -> int:
    word = str(value).strip().lower()
    if re.fullmatch(r"-?[0-9]{1,2}", word) and abs(int(word)) <= MOST_FIRST_MESSAGE:
        return int(word)
    if word not in ("oldest", "newest"):
        most = MOST_FIRST_MESSAGE
        raise ValueError(f'it must be "oldest", "newest" or a number from -{most} to {most}')
    return int(word == "oldest")


def _multipart(value: object) -> str:
    word = values.one_of("off", "on", "raw", "true", "false")(value)
    return {"true": "on", "false": "off"}.get(word, word)


def _separator(value: object) -> str:
    text = _any_text(value)
    return text if not text or text.endswith("\n") else text + "\n"


def _heartbeat(value: object) -> tuple[object, ...]:
    if len(texts := values.list_of(values.text)(value)) != 2:
        raise ValueError('it must be what the client sends and what it gets back, such as ["PING", "PONG"]')
    return texts


def _origins(value: object) -> tuple[str, ...]:
    words = " ".join(map(str, values.list_of(_line)(value))).lower().split()
    origins = [each.removesuffix("/") for each in words]
    if not origins or not all(re.fullmatch(r"\*|null|[a-z][\w+.-]*://[][\w.:*-]+", each) for each in origins):
        raise ValueError('it must list origins such as "https://example.com", or be "*"')
    return tuple(origins)


def _group(value: object) -> Template:
    group = template(value)
    if group == ("m",) or any(isinstance(part, str) and "/" in part for part in group):
        raise ValueError('a group may not hold "/", nor be "m"')
    return group


class NchanLocation(Location, frozen=True, kw_only=True, eq=False):
    """Times are in milliseconds, and 0 is never."""

    protocol = "nchan"
    READERS: ClassVar[Readers] = {
        **Location.READERS,
        "transports": values.list_of(values.one_of("http", *SUBSCRIBER_TRANSPORTS)),
        "publisher_transports": values.list_of(values.one_of(*PUBLISHER_TRANSPORTS)),
        "publisher_channel_id": values.list_of(template),
        "channel_id_split_delimiter": values.text,
        "channel_group": _group,
        "max_channel_id_length": values.count,
        "max_channel_subscribers": values.count_or_zero,
        "subscribe_existing_channels_only": values.switch,
        "store_messages": values.switch,
        "admin": values.switch,
        "subscriber_first_message": _first_message,
        "subscriber_last_message_id": values.list_of(template),
        "subscriber_compound_etag_message_id": values.switch,
        "subscriber_message_id_custom_etag_header": _header_name,
        "subscriber_timeout": _time,
        "subscriber_http_raw_stream_separator": _separator,
        "longpoll_multipart_response": _multipart,
        "eventsource_event": _line,
        "eventsource_ping_interval": _time,
        "eventsource_ping_comment": _line,
        "eventsource_ping_event": _line,
        "eventsource_ping_data": _line,
        "websocket_ping_interval": _time,
        "websocket_client_heartbeat": _heartbeat,
        "access_control_allow_origin": _origins,
        "access_control_allow_credentials": values.switch,
        **{f"{call}_url": _url for call in _CALLS},
        **{f"{call}_headers": _headers for call in _CALLS},
        "upstream_timeout": values.duration,
    }

    transports: tuple[str, ...] = _USUAL_TRANSPORTS
    publisher_transports: tuple[str, ...] | None = None  # where a pubsub location's differ from `transports`
    publisher_channel_id: tuple[Template, ...] = ()  # where publishers' channels differ from `channel`
    channel_id_split_delimiter: str = ""
    channel_group: Template = ()
    max_channel_id_length: int = 1024
    max_channel_subscribers: int = 0
    subscribe_existing_channels_only: bool = False
    store_messages: bool = True
    admin: bool = False  # at a pubsub location, a client may DELETE
    subscriber_first_message: int = 1  # the nth oldest; 0 is the next to come, and -n the nth newest
    subscriber_last_message_id: tuple[Template, ...] = (
        (Variable("header", "last-event-id"),),
        (Variable("arg", "last_event_id"),),
    )
    subscriber_compound_etag_message_id: bool = False
    subscriber_message_id_custom_etag_header: str = "etag"
    subscriber_timeout: int = 0
    subscriber_http_raw_stream_separator: str = "\n"
    longpoll_multipart_response: str = "off"
    eventsource_event: str = ""
    eventsource_ping_interval: int = 0
    eventsource_ping_comment: str = ""
    eventsource_ping_event: str = "ping"
    eventsource_ping_data: str = ""
    websocket_ping_interval: int = 0
    websocket_client_heartbeat: tuple[str, ...] = ()  # what comes in, and what goes out
    access_control_allow_origin: tuple[str, ...] = ()
    access_control_allow_credentials: bool = True
    authorize_url: Template = ()
    authorize_headers: Headers = ()
    publisher_upstream_url: Template = ()
    publisher_upstream_headers: Headers = ()
    subscribe_url: Template = ()
    subscribe_headers: Headers = ()
    unsubscribe_url: Template = ()
    unsubscribe_headers: Headers = ()
    upstream_timeout: int = 10_000  # of each of those four calls

    def __post_init__(self) -> None:
        for call in _CALLS:
            if getattr(self, f"{call}_headers") and not getattr(self, f"{call}_url"):
                raise ValueError(f"{call}_headers needs {call}_url")
        subscribes = any(map(self.subscribes_by, SUBSCRIBER_TRANSPORTS))
        if not subscribes and not any(map(self.publishes_by, PUBLISHER_TRANSPORTS)):
            raise ValueError(f"none of its transports is for a {self.role}")

    def subscribes_by(self, transport: str) -> bool:
        return self.role != "publisher" and transport in self.transports

    def publishes_by(self, transport: str) -> bool:
        allowed = self.transports if self.publisher_transports is None else self.publisher_transports
        return self.role != "subscriber" and transport in allowed
