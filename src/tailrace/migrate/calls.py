"""Nchan's subrequests, followed through their own location's `proxy_pass` to the application's URL."""

import re

from tailrace_shared.config.locations.nchan import CALL_VARIABLES

from . import amounts
from .directives import Directive
from .draft import Draft
from .paths import Choice, modifier_and_name
from .report import NotCarried
from .variables import Variables, as_pattern, is_constant, literal

CALLS = {
    "nchan_authorize_request": "authorize",
    "nchan_publisher_upstream_request": "publisher_upstream",
    "nchan_subscribe_request": "subscribe",
    "nchan_unsubscribe_request": "unsubscribe",
}
_FORWARDED = {"proxy_add_x_forwarded_for": "{remote_addr}", "scheme": "{header.x-forwarded-proto}"}
_FRAMING = ("connection", "content-length", "transfer-encoding", "upgrade", "te", "expect", "keep-alive")
# What only describes the connection, so that no application lets a client in for the lack of it.
_INCIDENTAL = re.compile(
    r"\$(server_(port|addr|protocol)|remote_port|request_(id|length)|content_length|msec)"
)
_CHANGES_THE_CALL = {
    "proxy_method": None,
    "proxy_set_body": None,
    "proxy_ssl_certificate": None,
    "proxy_pass_request_headers": "on",
}


def add_calls(draft: Draft) -> None:
    for name, call in CALLS.items():
        directive = draft.take(name)
        if directive is None or not directive.value:
            continue
        if call == "authorize" or (call == "publisher_upstream" and draft.publishes):
            _add(draft, directive, call)
        elif call != "publisher_upstream" and draft.keys["role"] != "publisher":
            with draft.dispensable():
                _add(draft, directive, call)


def sees_cookies(draft: Draft, call: str) -> bool:
    url = draft.keys.get(f"{call}_url", "")
    headers = {name.lower(): value for name, value in draft.keys.get(f"{call}_headers", {}).items()}
    return bool(url) and ("cookie" not in headers or "cookie" in " ".join([url, *headers.values()]))


def _add(draft: Draft, directive: Directive, call: str) -> None:
    if len(directive.args) != 1:
        raise NotCarried(directive, 'it takes one value; is a ";" missing?')
    variables = draft.variables.changed({name: f"{{{name}}}" for name in CALL_VARIABLES} | _FORWARDED)
    uri = variables.template(directive, directive.value)
    target, captures = _target(draft, directive, uri)
    scope, block = target.scope, target.scope.location
    if not (passes := block.all("proxy_pass")) or target.fault:
        raise NotCarried(
            directive, f"{block.title or 'its target'} has no proxy_pass, and only HTTP can be called"
        )
    for each in (
        *block.all("if", "return", "rewrite", "limit_except", "try_files"),
        *_obstacles(draft, target),
    ):
        raise NotCarried(each, f"it changes the call that {directive.name} makes")
    variables = variables.changed({"uri": uri, "document_uri": uri, **captures})
    variables.run(block.all("set"))
    url, host = _url(draft, passes[-1], variables, target, uri)
    headers = _headers(draft, target, variables.changed({"proxy_host": host}))
    if host != url.split("/")[2] and "host" not in map(str.lower, headers):
        headers = {"Host": host, **headers}
    if headers:
        draft.put(f"{call}_headers", directive, headers)
    try:
        draft.put(f"{call}_url", passes[-1], url)
    except NotCarried:
        draft.keys.pop(f"{call}_headers", None)
        raise
    timeout = scope.get("proxy_read_timeout")
    ms = amounts.milliseconds(timeout, timeout.value) if timeout else 60_000
    if call in ("authorize", "publisher_upstream"):
        draft.put("upstream_timeout", directive, amounts.spelled_time(ms))
    draft.report.carry(block, *passes, timeout, *block.all("internal", "proxy_ignore_client_abort"))
    if call != "publisher_upstream":
        draft.report.carry(*block.all("proxy_pass_request_body"))


def _target(draft: Draft, directive: Directive, uri: str) -> tuple[Choice, dict[str, str | None]]:
    """The location of the subrequest, and that location's captures."""
    path = as_pattern(uri, "x")
    for choice in draft.server:
        if match := choice.paths.search(path):
            if not is_constant(uri) and choice.paths.exact:
                break
            groups = {
                name: match[int(own) if own.isdigit() else own]
                for name, own in choice.paths.captures().items()
            }
            return choice, {
                name: literal(text or "") if is_constant(uri) else None for name, text in groups.items()
            }
    raise NotCarried(directive, "the location that answers it cannot be told")


def _obstacles(draft: Draft, target: Choice) -> list[Directive]:
    found = [target.scope.get(name) for name in _CHANGES_THE_CALL]
    changes = [each for each in found if each and each.value != _CHANGES_THE_CALL[each.name]]
    own = target.scope.location.block
    return changes + [each for each in own if each.name == "include" or "_by_lua" in each.name]


def _url(
    draft: Draft, proxy_pass: Directive, variables: Variables, target: Choice, uri: str
) -> tuple[str, str]:
    """The URL, and the Host that nginx sent."""
    written = re.fullmatch(r"(https?://)([^/{?]+)(.*)", variables.template(proxy_pass, proxy_pass.value))
    if written is None or written[2].startswith("unix:"):
        raise NotCarried(proxy_pass, "only a fixed host and port can be called")
    scheme, host, path = written.groups()
    if "$" not in proxy_pass.value or not path:
        prefix = literal(modifier_and_name(target.scope.location)[1])
        path = path + uri.removeprefix(prefix) if path else uri
    elif "?" not in path:
        path += "?"  # where variables make the URL, nginx does not add the client's query
    return scheme + _address(draft, host) + path, host


def _address(draft: Draft, host: str) -> str:
    if (upstream := draft.upstreams.get(host.lower())) is None:
        return host
    servers = [each for each in upstream.all("server") if not {"down", "backup"} & set(each.args)]
    usable = [each for each in servers if not each.value.startswith("unix:")]
    if not usable:
        raise NotCarried(upstream, "it has no server with a host and port")
    draft.report.carry(usable[0])
    for other in upstream.all("server"):
        if other is not usable[0]:
            draft.report.drop(other, f"only {usable[0].value} is called; to use all, name a load balancer")
    return usable[0].value if re.search(r":[0-9]+\Z", usable[0].value) else f"{usable[0].value}:80"


def _headers(draft: Draft, target: Choice, variables: Variables) -> dict[str, str]:
    headers = {}
    for directive in target.scope.nearest("proxy_set_header"):
        name, value = directive.args
        draft.report.carry(directive)
        if name.lower() in _FRAMING:
            continue
        if _INCIDENTAL.fullmatch(value):
            draft.report.drop(directive, f"{value} has no equivalent, so {name} is not sent")
            value = ""
        headers[name] = variables.template(directive, value)
    return headers
