"""The keys of a location that speaks the push stream module's protocol."""

import re
from pathlib import Path
from typing import ClassVar

from msgspec import Struct

from tailrace_shared.config import files, values
from tailrace_shared.config.tables import Readers
from tailrace_shared.model.text import decode

from .location import Location
from .templates import Template, Variable, template

TRANSPORTS = ("streaming", "polling", "long-polling", "eventsource", "websocket")
MOST_PADDING_BYTES = 64 * 1024


class Padding(Struct, frozen=True):
    """The least sizes, in bytes, that make a browser pass on what it has received."""

    agent: re.Pattern[str]
    header: int
    message: int


def _paddings(value: object) -> tuple[Padding, ...]:
    paddings = []
    for group in values.text(value).split(":"):
        if (match := re.fullmatch(r"(.+),([0-9]+),([0-9]+)", group)) is None:
            raise ValueError('it must be like "REGEX,HEADER_BYTES,MESSAGE_BYTES", with ":" between several')
        if max(int(match[2]), int(match[3])) > MOST_PADDING_BYTES:
            raise ValueError(f"the limit of a padding is {MOST_PADDING_BYTES} bytes")
        try:
            paddings.append(Padding(re.compile(match[1]), int(match[2]), int(match[3])))
        except re.error as error:
            raise ValueError(f"{match[1]!r} is not a regular expression: {error}") from None
    return tuple(paddings)


def _text_or_empty(value: object) -> str:
    return "" if value == "" else values.text(value)


def _file_text(value: object) -> str:
    if not (path := Path(values.text(value))).is_absolute():
        raise ValueError("it must be an absolute path")
    try:
        return decode(files.read(path))
    except OSError as error:
        raise ValueError(f"cannot read it: {error.strerror}") from None


def _content_type(value: object) -> str:
    if not re.fullmatch(r"[ -~]+", text := values.text(value).strip()):
        raise ValueError('it must be a content type such as "text/html; charset=utf-8"')
    return text


class PushStreamLocation(Location, frozen=True, kw_only=True, eq=False):
    protocol = "push-stream"
    READERS: ClassVar[Readers] = {
        **Location.READERS,
        "role": values.one_of("subscriber", "publisher", "pubsub", "statistics"),
        "transports": values.list_of(values.one_of(*TRANSPORTS)),
        "default_type": _content_type,
        "header_template": _text_or_empty,
        "header_template_file": _file_text,
        "message_template": values.text,
        "footer_template": _text_or_empty,
        "ping_message_interval": values.duration,
        "ping_message_text": _text_or_empty,
        "channel_deleted_message_text": _text_or_empty,
        "subscriber_connection_ttl": values.duration,
        "longpolling_connection_ttl": values.duration,
        "timeout_with_body": values.switch,
        "last_received_message_time": template,
        "last_received_message_tag": template,
        "last_event_id": template,
        "user_agent": template,
        "padding_by_user_agent": _paddings,
        "allowed_origins": template,
        "websocket_allow_publish": values.switch,
        "authorized_channels_only": values.switch,
        "wildcard_channel_prefix": _text_or_empty,
        "wildcard_channel_max_qtd": values.count,
        "max_channel_id_length": values.count,
        "max_subscribers_per_channel": values.count,
        "admin": values.switch,
        "store_messages": values.switch,
        "channel_info_on_publish": values.switch,
    }

    transports: tuple[str, ...] = ("streaming",)
    default_type: str = "text/plain"
    header_template: str = ""
    header_template_file: str | None = None  # the file's text
    message_template: str = "~text~"
    footer_template: str = ""
    ping_message_interval: int | None = None  # times are in milliseconds
    ping_message_text: str = " "
    channel_deleted_message_text: str = "Channel deleted"
    subscriber_connection_ttl: int | None = None
    longpolling_connection_ttl: int | None = None
    timeout_with_body: bool = False
    last_received_message_time: Template = (Variable("header", "if-modified-since"),)
    last_received_message_tag: Template = (Variable("header", "if-none-match"),)
    last_event_id: Template = (Variable("header", "last-event-id"),)
    user_agent: Template = (Variable("header", "user-agent"),)
    padding_by_user_agent: tuple[Padding, ...] = ()
    allowed_origins: Template = ()
    websocket_allow_publish: bool = False
    authorized_channels_only: bool = False
    wildcard_channel_prefix: str = ""
    wildcard_channel_max_qtd: int | None = None
    max_channel_id_length: int | None = None
    max_subscribers_per_channel: int | None = None  # in one worker
    admin: bool = False  # a publisher may DELETE
    store_messages: bool = True  # unlike the module: here the channel's rule says what is kept
    channel_info_on_publish: bool = True

    def __post_init__(self) -> None:
        if len(self.transports) != 1:
            raise ValueError("transports must name one transport; give each its own location")
        if self.header_template and self.header_template_file is not None:
            raise ValueError("it has both header_template and header_template_file; keep one")
        if self.wildcard_channel_max_qtd is not None and not self.wildcard_channel_prefix:
            raise ValueError("wildcard_channel_max_qtd needs a wildcard_channel_prefix")
