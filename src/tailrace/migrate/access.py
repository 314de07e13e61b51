"""Who nginx let into a location: what cannot be carried, and `allow`, which can."""

from collections.abc import Iterator
from ipaddress import IPv4Network, IPv6Network, ip_network

from . import nchan, push_stream
from .directives import Directive
from .draft import Draft
from .kinds import RESTRICTING, is_known
from .paths import Paths, regex_paths
from .report import NotCarried
from .scope import Scope

Network = IPv4Network | IPv6Network

MODULE_NAMES = nchan.NAMES | push_stream.NAMES
_ALL: list[Network] = [ip_network("0.0.0.0/0"), ip_network("::/0")]
_LOOPBACK: list[Network] = [ip_network("127.0.0.0/8"), ip_network("::1")]
MOST_NETWORKS = 1000  # left by `deny`: a request is tried against each in turn
_RESTRICTS = "it restricts access"
_PASSES = [f"{name}_pass" for name in ("proxy", "fastcgi", "uwsgi", "scgi", "grpc", "memcached")]
_DIVERTS = {"return", "rewrite", "break", *_PASSES, *RESTRICTING, *nchan.GUARDS, *push_stream.GUARDS}


def restrictions(scope: Scope, paths: Paths, carried_ifs: list[Directive]) -> Iterator[NotCarried]:
    """Each directive that may have kept somebody out, and that we cannot carry."""
    for name, harmless in RESTRICTING.items():
        if (directive := scope.get(name)) and directive.value.lower() != harmless:
            yield NotCarried(directive, _RESTRICTS)
    for directive in scope.location.all("try_files"):
        yield NotCarried(directive, "it turns requests away from the location")
    for block in scope.blocks:
        yield from _unknown(block)
    for directive in scope.script():
        if directive.name == "if":
            yield from _unknown(directive)
            diverts = any(each.name in _DIVERTS for each in directive.block)
            if diverts and directive not in carried_ifs:
                yield NotCarried(directive, "its condition decides who is served, or with what")
        elif directive.name == "return" or (directive.name == "rewrite" and _may_rewrite(directive, paths)):
            yield NotCarried(directive, "it turns requests away from the location")


def _unknown(block: Directive) -> Iterator[NotCarried]:
    for each in block.block:
        if each.name not in MODULE_NAMES and not is_known(each):
            cause = "there is no such file" if each.name == "include" else "it is unknown"
            yield NotCarried(
                each, f"{cause}, and may restrict access; if it does not, pass --ignore {each.name}"
            )


def _may_rewrite(rewrite: Directive, paths: Paths) -> bool:
    try:
        return regex_paths(rewrite.value, False, Paths("/")).may_overlap(paths.usual())
    except ValueError:
        return True


def add_allow(draft: Draft) -> None:
    """nginx goes by the first `allow` or `deny` that fits, and lets in whoever fits none."""
    draft.take("allow", "deny")
    rules = draft.scope.nearest("allow", "deny")
    allowed: list[Network] = []
    denied: list[tuple[Network, Directive]] = []
    for rule in rules:
        if rule.name == "allow":
            allowed += _except(_networks(draft, rule), denied)
        else:
            denied += [(network, rule) for network in _networks(draft, rule)]
        if rule.value == "all":
            break
    is_open = not any(rule.value == "all" for rule in rules)
    location = draft.scope.location
    if draft.keys["role"] in ("subscriber", "pubsub"):
        if not denied:
            return
        allowed += _except(_ALL, denied) if is_open else []
        draft.report.remark(location, "behind a proxy, its allow needs the edges' --trusted-proxy")
    elif is_open:
        said = "it has no deny all, and yet only the networks of its allow are carried"
        if not any(rule.name == "allow" for rule in rules):
            allowed, said = _except(_LOOPBACK, denied), "it has no allow, so only loopback is allowed"
        draft.report.remark(location, f"{said}; add other callers to allow, or give them the API key")
    draft.keys["allow"] = _spelled(allowed)


def _networks(draft: Draft, rule: Directive) -> list[Network]:
    if rule.value == "unix:":
        draft.report.drop(rule, "the servers do not listen on Unix sockets")
        return []
    try:
        return _ALL if rule.value == "all" else [ip_network(rule.value, strict=False)]
    except ValueError:
        raise NotCarried(rule, "it names no address or network") from None


def _except(networks: list[Network], denied: list[tuple[Network, Directive]]) -> list[Network]:
    for other, rule in denied:
        networks = [rest for each in networks for rest in _without(each, other)]
        if len(networks) > MOST_NETWORKS:
            raise NotCarried(rule, f"it takes over {MOST_NETWORKS} networks to allow the rest; see --ignore")
    return networks


def _without(network: Network, other: Network) -> list[Network]:
    if not network.overlaps(other):
        return [network]
    if other.prefixlen <= network.prefixlen:
        return []
    return [rest for half in network.subnets() for rest in _without(half, other)]


def _spelled(networks: list[Network]) -> list[str]:
    ordered = sorted(set(networks), key=lambda each: (each.version, int(each.network_address)))
    return [str(each.network_address if each.num_addresses == 1 else each) for each in ordered]
