"""The locations of all servers in one list, in which nothing serves what nginx gave to another location."""

import re

from msgspec import Struct

from .directives import Directive
from .locations import Entry, entries
from .report import NotCarried, Report
from .scope import Scope


class Server(Struct, eq=False):
    block: Directive
    entries: list[Entry]
    addresses: set[str]
    hosts: tuple[str, ...] = ()

    @property
    def served(self) -> list[Entry]:
        return [each for each in self.entries if each.drafts]


def all_entries(root: Directive, report: Report) -> list[Entry]:
    """An entry without drafts is there to close its paths."""
    servers = _servers(root, report)
    defaults = _defaults(servers)
    servers = [each for each in servers if any(entry.drafts or entry.left_out for entry in each.entries)]
    for server in servers:
        rivals = [each for each in servers if each is not server and not each.addresses & server.addresses]
        clashes = any(_clash(server, each) for each in rivals if _names(each) != _names(server))
        if server not in defaults or clashes:
            _name(server, report, is_default=server in defaults)
        report.carry(*server.block.all("server_name"))
    groups = [(server, hosts) for server in servers for hosts in _by_rank(server.hosts) or [()]]
    if any("*" in name for server in servers for name in server.hosts):  # it might take a default's own names
        groups += [(each, hosts) for each in servers if not each.hosts for hosts in _by_rank(_names(each))]
    # nginx takes an exact name, then the longest wildcard. Where only `listen` differed, guards go first.
    groups.sort(key=lambda group: (_rank(group[1]), not any(entry.guards for entry in group[0].entries)))
    for index, (server, hosts) in enumerate(groups):
        for later, later_hosts in groups[index + 1 :]:
            alike = hosts == later_hosts or set(hosts) & set(later_hosts)
            if alike and not later.addresses & server.addresses:
                _check_rivals(server, later, report)
    found: list[Entry] = []
    for index, (server, hosts) in enumerate(groups):
        others = [
            each for each, names in groups[index + 1 :] if each is not server and _share_hosts(hosts, names)
        ]
        found += _closed_around(server, hosts, others)
    return found


def _servers(root: Directive, report: Report) -> list[Server]:
    """A fragment is read as the inside of `http`, and as a server too if it has locations."""
    servers = []
    for http in root.all("http") or [root]:
        upstreams = {each.value.lower(): each for each in http.all("upstream")}
        scopes = [Scope((http, each)) for each in http.all("server")]
        for scope in [*scopes, Scope((http,))] if http.all("location") or not scopes else scopes:
            addresses = {_address(each) for each in scope.location.all("listen")} or {"*:80"}
            servers.append(Server(scope.location, entries(scope, upstreams, report), addresses))
    return servers


def _address(listen: Directive) -> str:
    address = f"*:{listen.value}" if listen.value.isdigit() else listen.value.replace("0.0.0.0", "*")
    return address if re.search(r":[0-9]+\Z", address) else f"{address}:80"


def _defaults(servers: list[Server]) -> list[Server]:
    """Those that answer at some address whatever the Host."""
    chosen = {address: server for server in reversed(servers) for address in server.addresses}
    for server in servers:
        for listen in server.block.all("listen"):
            if {"default_server", "default"} & set(listen.args):
                chosen[_address(listen)] = server
    return list(chosen.values())


def _names(server: Server) -> tuple[str, ...]:
    names = [name.lower() for each in server.block.all("server_name") for name in each.args]
    names = [each for name in names for each in ((name[1:], f"*{name}") if name[:1] == "." else (name,))]
    return tuple(dict.fromkeys(name for name in names if name not in ("", "_") and name[0] not in "~$"))


def _name(server: Server, report: Report, is_default: bool) -> None:
    server.hosts = _names(server)
    for directive in server.block.all("server_name"):
        if any(name[:1] in ("~", "$") for name in directive.args):
            report.drop(directive, "host takes only names with *; add those by hand")
    if not server.hosts and not is_default:
        cause = NotCarried(server.block, "it is not a default server, and has no name that host can take")
        for entry in server.served:
            _leave_out(entry, cause, report)


def _leave_out(entry: Entry, cause: NotCarried, report: Report) -> None:
    entry.drafts, entry.left_out = [], True
    report.leave_out(entry.source, [cause])


def _rank(hosts: tuple[str, ...]) -> tuple[int, int]:
    if not hosts:
        return 3, 0
    return (0, 0) if "*" not in hosts[0] else (1 if hosts[0][0] == "*" else 2, -len(hosts[0]))


def _by_rank(hosts: tuple[str, ...]) -> list[tuple[str, ...]]:
    exact = tuple(each for each in hosts if "*" not in each)
    return [*filter(None, [exact, *[(each,) for each in hosts if "*" in each]])]


def _share_hosts(first: tuple[str, ...], later: tuple[str, ...]) -> bool:
    return not later or any("*" in each or each in first for each in later)


def _overlap(first: Entry, second: Entry) -> bool:
    return first.paths.usual().may_overlap(second.paths.usual())


def _clash(first: Server, second: Server) -> bool:
    ours, theirs = ([each for each in one.entries if each.drafts or each.left_out] for one in (first, second))
    return any(_overlap(one, other) for one in ours for other in theirs)


def _check_rivals(first: Server, second: Server, report: Report) -> None:
    """Two servers that only `listen` told apart."""
    for later in [each for each in second.entries if each.drafts or each.left_out]:
        for entry in [
            each for each in first.entries if (each.drafts or each.left_out) and _overlap(each, later)
        ]:
            if entry.drafts and any(guard not in entry.guards for guard in later.guards):
                reason = f"only listen kept {entry.source.place} from serving these paths without their guard"
                _leave_out(entry, NotCarried(later.source, reason), report)
            elif later.drafts and [each.keys for each in entry.drafts] != [
                each.keys for each in later.drafts
            ]:
                advice = "give each a host, and have the front send it"
                report.remark(
                    later.source, f"{entry.source.place} comes first, and only listen differed; {advice}"
                )


def _closed_around(server: Server, hosts: tuple[str, ...], others: list[Server]) -> list[Entry]:
    """What the server serves, and as much of what it does not as a later location would take."""
    found = []
    elsewhere = [entry for each in others for entry in each.served]
    for index, entry in enumerate(server.entries):
        later = [each for each in server.entries[index + 1 :] if each.drafts] + elsewhere * entry.left_out
        overlaps = any(entry.paths.may_overlap(each.paths) for each in later)
        if entry.drafts:
            found.append(Entry(entry.paths, entry.source, entry.drafts, hosts=hosts))
        if overlaps and (not entry.drafts or "when" in entry.drafts[-1].keys):
            found.append(Entry(entry.paths, entry.source, [], entry.left_out, hosts))
    # A Host that names this server never reached another at the same address.
    neighbours = [entry for each in others if each.addresses & server.addresses for entry in each.served]
    taken = {entry.paths for entry in found}
    rest = dict.fromkeys(entry.paths for entry in neighbours if entry.paths not in taken)
    return found + [Entry(paths, server.block, [], hosts=hosts) for paths in rest if hosts]
