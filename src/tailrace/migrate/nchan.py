"""Nchan's directives, under all of their names, as the keys of a location."""

from . import amounts
from .calls import CALLS, add_calls, sees_cookies
from .directives import Directive
from .draft import Draft, Key, Retention, count, switch, template, text, time
from .report import NotCarried
from .scope import Scope

_PUBLISHER = ("nchan_publisher", "nchan_publisher_location", "push_publisher")
_SUBSCRIBER = ("nchan_subscriber", "nchan_subscriber_location", "push_subscriber")
_PUBSUB = ("nchan_pubsub", "nchan_pubsub_location")
_ROLES = (*_PUBLISHER, *_SUBSCRIBER, *_PUBSUB)
_ID = ("nchan_channel_id", "nchan_pubsub_channel_id")
_PUBLISHER_ID = ("nchan_publisher_channel_id", "nchan_pub_channel_id")
_SUBSCRIBER_ID = ("nchan_subscriber_channel_id", "nchan_sub_channel_id")
_TIMEOUT = ("nchan_message_timeout", "push_message_timeout")
_STORE = ("nchan_store_messages", "push_store_messages")
_LENGTH = (
    *("nchan_message_buffer_length", "nchan_message_max_buffer_length"),
    *("push_message_buffer_length", "push_max_message_buffer_length"),
)
_SPELLINGS = {
    "websocket": "websocket ws websockets",
    "eventsource": "eventsource event-source es sse",
    "longpoll": "longpoll long-poll",
    "chunked": "chunked http-chunked",
    "multipart-mixed": "multipart multipart/mixed http-multipart multipart-mixed",
    "intervalpoll": "poll interval-poll intervalpoll http",
    "http-raw-stream": "http-raw-stream",
    "": "none off disabled",
}
_TRANSPORTS = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_USUAL_SUBSCRIBING = ["websocket", "eventsource", "longpoll", "chunked", "multipart-mixed"]
_USUAL_PUBLISHING = ["http", "websocket"]
_USUAL_RETENTION = Retention(10, 3_600_000)
_YEAR = 365 * 86_400_000  # what Nchan makes of a timeout of 0


def _origins(draft: Draft, directive: Directive) -> list[str] | None:
    if directive.value == "$http_origin":  # the default
        return None
    return draft.variables.constant(directive).split()


def _first_message(draft: Draft, directive: Directive) -> str | int:
    return int(directive.value) if directive.value.removeprefix("-").isdecimal() else directive.value


def _positions(draft: Draft, directive: Directive) -> list[str]:
    return [draft.variables.template(directive, each) for each in directive.args]


_PLAIN = {
    "channel_id_split_delimiter": lambda draft, directive: directive.value or None,
    "subscriber_first_message": _first_message,
    "subscriber_compound_etag_message_id": switch,
    "subscriber_message_id_custom_etag_header": text,
    "subscriber_http_raw_stream_separator": text,
    "longpoll_multipart_response": text,
    "eventsource_event": text,
    "eventsource_ping_interval": time,
    "eventsource_ping_comment": text,
    "eventsource_ping_event": text,
    "eventsource_ping_data": text,
    "websocket_ping_interval": time,
    "access_control_allow_credentials": switch,
}
_KEYS = {
    "channel_group": Key(("nchan_channel_group", "push_channel_group"), template, guards=True),
    **{name: Key((f"nchan_{name}",), read) for name, read in _PLAIN.items()},
    "subscriber_timeout": Key(("nchan_subscriber_timeout", "push_subscriber_timeout"), time),
    "subscriber_last_message_id": Key(("nchan_subscriber_last_message_id",), _positions, several=True),
    "websocket_client_heartbeat": Key(
        ("nchan_websocket_client_heartbeat",), lambda draft, directive: list(directive.args), several=True
    ),
    "max_channel_id_length": Key(("nchan_max_channel_id_length", "push_max_channel_id_length"), count),
    "max_channel_subscribers": Key(("nchan_max_channel_subscribers", "push_max_channel_subscribers"), count),
    "subscribe_existing_channels_only": Key(
        ("nchan_subscribe_existing_channels_only", "push_authorized_channels_only"), switch, guards=True
    ),
    "access_control_allow_origin": Key(("nchan_access_control_allow_origin",), _origins, guards=True),
}
GUARDS = {
    *(*_ROLES, *_ID, *_PUBLISHER_ID, *_SUBSCRIBER_ID, *CALLS),
    *(name for key in _KEYS.values() if key.guards for name in key.directives),
}
NAMES = {*GUARDS, *_TIMEOUT, *_STORE, *_LENGTH, *(name for key in _KEYS.values() for name in key.directives)}
_OTHER_PAGES = ("nchan_stub_status", "nchan_group_location", "nchan_subscriber_info", "nchan_benchmark")


def serves(scope: Scope) -> bool:
    return bool(scope.every(*_ROLES)) and not scope.location.all(*_OTHER_PAGES)


def fill(draft: Draft) -> bool:
    """False if Nchan answered every request here with an error."""
    subscribing, publishing = _transports(draft)
    draft.keys["role"] = (
        "pubsub" if subscribing and publishing else "subscriber" if subscribing else "publisher"
    )
    if not (subscribing or publishing) or not _channels(draft, bool(subscribing), bool(publishing)):
        return False
    if subscribing and publishing:
        if (subscribing, publishing) != (_USUAL_SUBSCRIBING, _USUAL_PUBLISHING):
            draft.keys |= {"transports": subscribing, "publisher_transports": publishing}
        if "http" in publishing:
            draft.keys["admin"] = True
            remark = "as in Nchan, its clients may DELETE channels; remove the key admin to prevent that"
            draft.report.remark(draft.scope.location, remark)
    elif (subscribing or publishing) not in (_USUAL_SUBSCRIBING, _USUAL_PUBLISHING):
        draft.keys["transports"] = subscribing or publishing
    draft.copy(_KEYS)
    _retention(draft)
    add_calls(draft)
    _ask_for_origins(draft)
    return True


def _ask_for_origins(draft: Draft) -> None:
    if set(draft.keys.get("access_control_allow_origin", ())) - {"*"}:
        return
    advice = "other sites' pages are let in only if access_control_allow_origin lists their origin"
    for name in ("nchan_authorize_request", "nchan_publisher_upstream_request"):
        if (directive := draft.scope.get(name)) and sees_cookies(draft, CALLS[name]):
            draft.report.remark(directive, f"{CALLS[name]}_url sees cookies, so {advice}")
    if "{cookie." in str(
        [draft.keys.get(key) for key in ("channel", "publisher_channel_id", "channel_group")]
    ):
        draft.report.remark(draft.scope.location, f"a cookie names its channel, so {advice}")


def _transports(draft: Draft) -> tuple[list[str], list[str]]:
    """Nchan adds a block's transports to those of the blocks around it."""
    subscribing: set[str] = set()
    publishing: set[str] = set()
    draft.take(*_ROLES)
    for directive in draft.scope.every(*_ROLES):
        known = ("http", *_SPELLINGS["websocket"].split()) if directive.name in _PUBLISHER else _TRANSPORTS
        if unknown := [each for each in directive.args if each not in known]:
            raise NotCarried(directive, f'{unknown[0]!r} is not one of its transports; is a ";" missing?')
        if directive.name not in _PUBLISHER:
            for word in directive.args or _USUAL_SUBSCRIBING:
                subscribing = subscribing | {_TRANSPORTS[word]} if _TRANSPORTS[word] else set()
        if directive.name not in _SUBSCRIBER:
            for word in directive.args or _USUAL_PUBLISHING:
                if word != "http" and _TRANSPORTS[word] != "websocket":
                    break  # as Nchan does, at the first word that is only for subscribers
                publishing.add("http" if word == "http" else "websocket")
    return [each for each in _SPELLINGS if each in subscribing], sorted(publishing)


def _channels(draft: Draft, subscribes: bool, publishes: bool) -> bool:
    delimiter = draft.scope.get("nchan_channel_id_split_delimiter")
    shared = draft.take(*_ID)
    if shared is None and draft.variables.is_set("push_channel_id"):
        location = draft.scope.location
        shared = Directive("set", ("$push_channel_id",), location.file, location.line)
    sides = ((draft.take(*_SUBSCRIBER_ID), subscribes), (draft.take(*_PUBLISHER_ID), publishes))
    directives = [own or shared for own, used in sides if used]
    if not any(directives):
        return False
    if not all(directives):
        raise NotCarried(
            draft.scope.every(*_ROLES)[-1], "only its publishers or its subscribers have a channel"
        )
    for key, directive in zip(("channel", "publisher_channel_id"), filter(None, directives), strict=False):
        if any(each in NAMES or each in ("deny", "internal", "auth_basic") for each in directive.args[1:]):
            raise NotCarried(directive, 'a directive is among its values; is a ";" missing?')
        channels = draft.channels(directive, delimiter.value if delimiter else "")
        if channels != draft.keys.get("channel"):
            draft.put(key, directive, channels)
    return True


def _retention(draft: Draft) -> None:
    messages, ms = _USUAL_RETENTION.messages, _USUAL_RETENTION.ms
    draft.take(*_STORE, *_LENGTH)
    # Both kinds set one number, and storing "on" changes nothing.
    for directive in draft.scope.every(*_STORE, *_LENGTH):
        with draft.dispensable():
            if directive.name in _LENGTH:
                messages = amounts.count(directive, draft.variables.constant(directive))
            elif not switch(draft, directive):
                messages = 0
    if timeout := draft.take(*_TIMEOUT):
        with draft.dispensable():
            ms = amounts.milliseconds(timeout, draft.variables.constant(timeout)) or _YEAR
    draft.retention = Retention(messages, ms)
    if draft.publishes and messages == 0:
        draft.keys["store_messages"] = False
