"""One server's locations: each is carried, or is left out, or was never the modules' to serve."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from msgspec import Struct

from tailrace_shared.config.limits import MIB
from tailrace_shared.config.locations.nchan import NchanLocation
from tailrace_shared.config.locations.push_stream import PushStreamLocation

from . import amounts, nchan, push_stream
from .access import MODULE_NAMES, add_allow, restrictions
from .directives import Directive
from .draft import Draft
from .paths import Choice, Paths, choices
from .report import NotCarried, Report
from .scope import Scope
from .variables import Variables

_V1 = ("ws", "sse", "poll", "iframe", "history", "publish", "channels", "client.js")
_OWN_PATHS = ("/healthz", "/readyz", *[f"/v1/{name}" for name in _V1])


class Entry(Struct, eq=False):
    paths: Paths
    source: Directive
    drafts: list[Draft]  # none if it is not served; several if it has `if` blocks, the last for the rest
    left_out: bool = False
    hosts: tuple[str, ...] = ()

    @property
    def guards(self) -> list[object]:
        """What keeps clients out at an edge. The writer has its own guard, the API key."""
        edge = [each.keys for each in self.drafts if each.keys["role"] in ("subscriber", "pubsub")]
        names = ("allow", "authorize_url", "publisher_upstream_url", "access_control_allow_origin")
        return (
            [self.source]
            if self.left_out
            else [keys[name] for keys in edge for name in names if name in keys]
        )


def entries(server: Scope, upstreams: Mapping[str, Directive], report: Report) -> list[Entry]:
    ordered = choices(server)
    return [_entry(choice, ordered, upstreams, report) for choice in ordered]


def _entry(choice: Choice, server: list[Choice], upstreams: Mapping[str, Directive], report: Report) -> Entry:
    scope, location = choice.scope, choice.scope.location
    entry = Entry(choice.paths, location, [])
    ifs = location.all("if") if location.name == "location" else []
    if not any(_is_served(each) for each in (scope, *map(scope.inside, ifs))):
        if choice.fault:
            report.drop(location, f"{choice.fault}; all that it might match is closed")
        return entry
    variables = Variables.at(scope, choice.paths, report)
    conditions = {each: when for each in ifs if (when := _condition(each, variables))}
    if any(each not in conditions and _is_served(scope.inside(each)) and _configures(each) for each in ifs):
        conditions = {}  # the last `if` that holds wins, so one that is dropped changes what the others mean
    causes = list(restrictions(scope, choice.paths, list(conditions)))
    if choice.fault:
        causes.append(NotCarried(location, choice.fault))
    try:
        for block in [] if causes else [*reversed(conditions), None]:
            inner = scope.inside(block) if block else scope
            kind = PushStreamLocation if push_stream.serves(inner) else NchanLocation
            draft = Draft(kind, inner, variables, server, upstreams, report)
            if _fill(draft):
                draft.keys |= {"when": conditions[block]} if block else {}
                entry.drafts.append(draft)
            elif block:
                raise NotCarried(block, "it turns the location off")
    except NotCarried as cause:
        causes.append(cause)
    if causes:
        report.leave_out(location, causes)
        return Entry(choice.paths, location, [], left_out=True)
    if not entry.drafts:
        report.drop(location, "it has no channel or no transport, so nginx served nobody there")
    for each in ifs:
        if each not in conditions:
            report.drop(each, "only a comparison with = is carried, around the modules' own directives")
    if taken := _own_paths(choice.paths.usual()):
        advice = "have the front rewrite those requests, and change the path to match"
        report.remark(location, f"Tailrace's own routes come first, and take {', '.join(taken)}; {advice}")
    report.carry(location, *conditions)
    return entry


def _own_paths(paths: Paths) -> list[str]:
    """A location for all paths is not meant for these in particular."""
    if not paths.start.startswith(("/v1", "/healthz", "/readyz")):
        return []
    routes = [(own, (Paths(own, exact=True), Paths(f"{own}/"))) for own in _OWN_PATHS]
    return [own for own, forms in routes if any(map(paths.may_overlap, forms))]


def _is_served(scope: Scope) -> bool:
    return nchan.serves(scope) or push_stream.serves(scope)


def _configures(block: Directive) -> bool:
    return any(each.name in MODULE_NAMES for each in block.block)


def _condition(block: Directive, variables: Variables) -> dict[str, str] | None:
    """The `when` of an `if` that compares a part of the request with a constant, and only sets keys."""
    if len(block.args) != 3 or block.args[1] != "=" or "$" in block.args[2]:
        return None
    if not block.block or not all(each.name in MODULE_NAMES for each in block.block):
        return None
    try:
        variable = re.fullmatch(r"\{([^{}]+)\}", variables.template(block, block.value))
    except NotCarried:
        return None
    if variable is None:
        return None
    is_decoded = variable[1].startswith("arg.")  # nginx compared the query as it was sent
    return {variable[1]: unquote(block.args[2]) if is_decoded else block.args[2]}


def _fill(draft: Draft) -> bool:
    if not (push_stream.fill if draft.kind is PushStreamLocation else nchan.fill)(draft):
        return False
    add_allow(draft)
    if draft.publishes:
        draft.body_bytes = MIB
        if limit := draft.take("client_max_body_size"):
            draft.body_bytes = amounts.size(limit, limit.value) or 2**63
    return True
