"""The push stream module's directives as the keys of a location."""

from pathlib import Path

from tailrace_shared.model.problems import SetupError

from . import amounts
from .directives import Directive, read_text
from .draft import Draft, Key, Retention, count, switch, template, text, time
from .report import NotCarried
from .scope import Scope

_ROLES = {
    "push_stream_subscriber": "subscriber",
    "push_stream_publisher": "publisher",
    "push_stream_channels_statistics": "statistics",
}
_PATH, _STORE = "push_stream_channels_path", "push_stream_store_messages"
_TTL, _MOST = "push_stream_message_ttl", "push_stream_max_messages_stored_per_channel"
_ALLOW_PUBLISH = "push_stream_websocket_allow_publish"
_USUAL_TTL = 30 * 60_000


def _header(draft: Draft, directive: Directive) -> str:
    """A file's text goes into the config, so that the servers need no copy of the file."""
    if not directive.name.endswith("_file"):
        return directive.value
    try:
        return read_text(Path(draft.scope.blocks[0].file).parent / directive.value)
    except SetupError as error:
        raise NotCarried(directive, str(error)) from None


def _keys(**readers: object) -> dict[str, Key]:
    return {name: Key((f"push_stream_{name}",), read) for name, read in readers.items() if callable(read)}


_EVERYWHERE = _keys(allowed_origins=template, max_channel_id_length=count, wildcard_channel_prefix=text)
_PUBLISHING = _keys(channel_info_on_publish=switch)
_SUBSCRIBING = {
    "default_type": Key(("default_type", "push_stream_content_type"), text),
    "header_template": Key(("push_stream_header_template", "push_stream_header_template_file"), _header),
    **_keys(message_template=text, footer_template=text, ping_message_interval=time, ping_message_text=text),
    **_keys(subscriber_connection_ttl=time, longpolling_connection_ttl=time, timeout_with_body=switch),
    **_keys(last_received_message_time=template, last_received_message_tag=template, last_event_id=template),
    **_keys(user_agent=template, padding_by_user_agent=text, channel_deleted_message_text=text),
    **_keys(wildcard_channel_max_qtd=count, max_subscribers_per_channel=count),
    "authorized_channels_only": Key(("push_stream_authorized_channels_only",), switch, guards=True),
}
GUARDS = {*_ROLES, _PATH, _ALLOW_PUBLISH, "push_stream_authorized_channels_only"}
NAMES = {
    *(*GUARDS, _STORE, _TTL, _MOST),
    *(name for key in (_EVERYWHERE | _PUBLISHING | _SUBSCRIBING).values() for name in key.directives),
}


def serves(scope: Scope) -> bool:
    return bool(scope.location.all(*_ROLES))


def fill(draft: Draft) -> bool:
    """False if the module answered every request here with an error."""
    directive = draft.scope.location.all(*_ROLES)[-1]
    draft.report.carry(directive)
    role = draft.keys["role"] = _ROLES[directive.name]
    mode = directive.value.lower()
    if len(directive.args) > (role != "statistics") or (
        role == "publisher" and mode not in ("", "normal", "admin")
    ):
        raise NotCarried(directive, 'it does not take these values; is a ";" missing?')
    if not _channels(draft):
        return False
    if role == "subscriber":
        draft.put("transports", directive, mode or "streaming")
        if (allow := draft.take(_ALLOW_PUBLISH)) and mode == "websocket" and switch(draft, allow):
            draft.keys |= {"role": "pubsub", "websocket_allow_publish": True}
        draft.copy(_SUBSCRIBING)
    elif role == "publisher":
        if mode == "admin":
            draft.put("admin", directive, True)
        draft.copy(_PUBLISHING)
        draft.copy({"channel_deleted_message_text": _SUBSCRIBING["channel_deleted_message_text"]})
    draft.copy(_EVERYWHERE)
    if not draft.keys.get("wildcard_channel_prefix"):
        draft.keys.pop("wildcard_channel_max_qtd", None)
    _retention(draft)
    return True


def _channels(draft: Draft) -> bool:
    path = draft.take(_PATH)
    # Before version 0.4 the module read these variables.
    for name in ("push_stream_channels_path", "push_stream_channel_id"):
        if path is None and draft.variables.is_set(name):
            path = Directive("set", (f"${name}",), draft.scope.location.file, draft.scope.location.line)
    if path is None:
        return bool(draft.keys["role"] == "statistics")
    if len(path.args) != 1:
        raise NotCarried(path, 'it takes one value; is a ";" missing?')
    draft.put("channel", path, draft.channels(path, "/"))
    return True


def _retention(draft: Draft) -> None:
    messages, ms, stores = None, _USUAL_TTL, False
    with draft.dispensable():
        if most := draft.take(_MOST):
            messages = count(draft, most)
    with draft.dispensable():
        if ttl := draft.take(_TTL):
            ms = amounts.milliseconds(ttl, ttl.value) or ms
    with draft.dispensable():
        if store := draft.take(_STORE):
            stores = switch(draft, store)
    if draft.publishes and not stores:
        draft.keys["store_messages"] = False
        messages = 0
    draft.retention = Retention(messages, ms)
