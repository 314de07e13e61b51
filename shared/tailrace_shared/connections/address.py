"""Where Redis is and how to get in, from a `--redis` URL."""

import re
import ssl
from pathlib import Path
from typing import Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec import Struct

from tailrace_shared.config.secrets import secret
from tailrace_shared.model.problems import SetupError

Node = tuple[str, int]  # port 0 makes the host a Unix socket's path

_FORMS = (
    "redis://host:port, unix:///path, redis+sentinel://host:port,host:port/service or "
    "redis+cluster://host:port,host:port, with rediss for TLS"
)


class Login(Struct, frozen=True):
    user: str | None = None
    password: str | None = None

    def __repr__(self) -> str:
        return f"Login({self.user!r})"


class RedisAddress(Struct, frozen=True):
    kind: Literal["single", "sentinel", "cluster"]
    nodes: tuple[Node, ...]
    service: str = ""
    database: int = 0
    login: Login = Login()
    sentinel_login: Login = Login()
    tls: ssl.SSLContext | None = None

    def certified_names(self, node: Node) -> list[str]:
        """A node's certificate must have one of these.

        A managed cluster announces bare addresses, while its certificate has only the name in the URL.
        """
        others = () if node in self.nodes else self.nodes
        return list(dict.fromkeys(host for host, _ in (node, *others)))


def describe(node: Node) -> str:
    return f"{node[0]}:{node[1]}" if node[1] else node[0]


def parse_address(url: str, ca: Path | None = None) -> RedisAddress:
    """Errors never repeat the URL, which may hold a password."""
    scheme, _, rest = url.strip().partition("://")
    base, _, kind = scheme.lower().partition("+")
    if base not in ("redis", "rediss", "unix") or kind not in ("", "sentinel", "cluster") or not rest:
        raise SetupError(f"--redis must look like {_FORMS}")
    credentials, _, rest = rest.rpartition("@")
    rest, _, query = rest.partition("?")
    user, _, password = map(unquote, credentials.partition(":"))
    options = dict(parse_qsl(query))
    if unknown := options.keys() - {"db"}:
        raise SetupError(f"--redis has the unknown option {min(unknown)!r}; the only one is db")
    if ca is not None and base != "rediss":
        raise SetupError("--redis-ca needs a rediss URL; this one would connect without TLS")
    login = Login(user or None, secret("TAILRACE_REDIS_PASSWORD") or password or None)
    hosts, *path = rest.rstrip("/").split("/")
    service = unquote(path.pop(0)) if kind == "sentinel" and path else ""
    if kind == "sentinel" and not service:
        raise SetupError("--redis must end with the name that Sentinel monitors, as in /mymaster")
    try:
        if base == "unix":
            return RedisAddress("single", ((unquote(rest), 0),), "", int(options.get("db", "0")), login)
        nodes = tuple(_node(host, 26379 if service else 6379) for host in hosts.split(","))
        database = int("/".join(path) or options.get("db", "0"))
    except ValueError:
        raise SetupError(f"--redis has a bad host, port or database; it must look like {_FORMS}") from None
    if not kind and len(nodes) > 1:
        raise SetupError("--redis names several hosts, which needs redis+sentinel:// or redis+cluster://")
    if kind == "cluster" and database:
        raise SetupError("--redis names a database, but Redis Cluster has only database 0")
    sentinel_password = secret("TAILRACE_SENTINEL_PASSWORD")
    return RedisAddress(
        "sentinel" if service else "cluster" if kind else "single",
        nodes,
        service,
        database,
        login,
        Login(None, sentinel_password) if sentinel_password else login,
        _tls(ca) if base == "rediss" else None,
    )


def _node(text: str, default_port: int) -> Node:
    parts = urlsplit("//" + text.strip())
    if not parts.hostname:
        raise ValueError(text)
    return parts.hostname, parts.port or default_port


def _tls(ca: Path | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise SetupError(f"cannot read certificates from --redis-ca {ca}: {error}") from None
    # Python 3.13 turns this on, and then refuses some managed services' certificates for their form alone.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def check_prefix(prefix: str) -> str:
    # Braces would move the hash tag, and glob characters would widen a scan.
    if not re.fullmatch(r"[A-Za-z0-9_.:/-]{1,64}", prefix):
        raise SetupError(f"--prefix {prefix!r} must be 1 to 64 letters, digits or any of _ . : / -")
    return prefix
