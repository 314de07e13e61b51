"""What is known of the directives that are not carried: which restrict access, and why the rest can go."""

from fnmatch import fnmatchcase
from pathlib import PurePath

from crossplane.analyzer import DIRECTIVES

from .directives import Directive

# Each restricts access, unless it has the value that is given here.
RESTRICTING = {
    **dict.fromkeys(("auth_basic", "auth_request", "auth_jwt", "ssl_verify_client", "modsecurity"), "off"),
    **dict.fromkeys(("internal", "limit_except", "valid_referers", "secure_link"), None),
    **dict.fromkeys(("secure_link_md5", "secure_link_secret", "js_access", "perl"), None),
    **{f"{phase}_by_lua{form}": None for phase in ("access", "rewrite") for form in ("", "_block", "_file")},
    "satisfy": "all",
    "ssl_reject_handshake": "off",
}
# Patterns of names, and why each is not carried. None of them decides who is let in.
_REASONS = {
    "listen": "the servers take --bind; if only this address kept callers out, keep it in the front",
    "set_real_ip_from real_ip_*": "give the servers --trusted-proxy",
    "ssl_* http2* http3* quic_* add_header add_trailer more_set_headers more_clear_headers expires "
    "limit_req* limit_conn* limit_rate*": "keep it in the nginx in front",
    "gzip* brotli* zstd*": "turn it off for these locations in the front, where it would drop a poll's Etag",
    "nchan_redis_* nchan_use_redis nchan_storage_engine": "the servers take one --redis for all",
    "nchan_*_memory_size *_max_reserved_memory push_stream_shared_memory_size nchan_message_temp_path "
    "*_channel_timeout push_stream_channel_inactivity_time": "Redis holds what the rules keep",
    "nchan_stub_status nchan_subscriber_info* nchan_benchmark*": "there is no such page; see /metrics",
    "nchan_*deflate_*": "WebSocket messages are not compressed",
    "nchan_channel_event* push_stream_*events_channel*": "there is no channel of events about channels",
    "nchan_group_* nchan_channel_group_accounting push_stream_max_number_of_*": "there are no such quotas",
    "push_min_message_buffer_length push_subscriber_concurrency push_min_message_recipients "
    "push_delete_oldest_received_message": "Nchan ignores it too",
    "location server": "neither module serves it",
    "set": "no carried directive uses the variable",
    "lua_* init_by_lua* init_worker_by_lua* log_by_lua* passenger_* vhost_traffic_status* geoip2* "
    "js_import js_path proxy_* fastcgi_* uwsgi_* grpc_*": "it is nginx's own",
}
_STOCK_FILES = ("mime.types", "fastcgi_params", "fastcgi.conf", "uwsgi_params", "scgi_params")


def _reason(name: str) -> str | None:
    fitting = (why for names, why in _REASONS.items() if any(fnmatchcase(name, n) for n in names.split()))
    return next(fitting, "it is nginx's own" if name in DIRECTIVES else None)


def is_known(directive: Directive) -> bool:
    if directive.name == "include":  # only one that found no file is in the tree
        return PurePath(directive.value).name in _STOCK_FILES or any(c in directive.value for c in "*?[")
    return directive.name in RESTRICTING or _reason(directive.name) is not None


def why_not_carried(directive: Directive) -> str:
    if directive.name == "include":
        return "there is no such file"
    return _reason(directive.name) or "no carried location uses it"
