"""The flags `--redis`, `--redis-ca` and `--prefix`."""

import re
import ssl
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from redis.asyncio.connection import parse_url

from tailrace_shared.connections.address import RedisAddress
from tailrace_shared.model.problems import SetupError

from .secrets import secret

_FORMS = (
    "redis://host:port, unix:///path, redis+sentinel://host:port,host:port/service or "
    "redis+cluster://host:port,host:port, with rediss for TLS"
)


def parse_address(url: str, ca: Path | None) -> RedisAddress:
    """Errors never repeat the URL, which may hold a password."""
    scheme, _, rest = url.strip().partition("://")
    base, _, kind = scheme.lower().partition("+")
    if base not in ("redis", "rediss", "unix") or kind not in ("", "sentinel", "cluster") or not rest:
        raise SetupError(f"--redis must look like {_FORMS}")
    # redis-py reads neither several hosts nor a password with a bare / ? or #, so it gets one host at a time.
    credentials, _, rest = rest.rpartition("@")
    rest, _, query = rest.partition("?")
    user, _, password = map(unquote, credentials.partition(":"))
    options = dict(parse_qsl(query))
    if unknown := options.keys() - {"db"}:
        raise SetupError(f"--redis has the unknown option {min(unknown)!r}; the only one is db")
    if ca is not None and base != "rediss":
        raise SetupError("--redis-ca needs a rediss URL; this one would connect without TLS")
    password = secret("TAILRACE_REDIS_PASSWORD") or password
    login = (user or "default", password) if user or password else None
    hosts, *path = rest.rstrip("/").split("/")
    service = unquote(path.pop(0)) if kind == "sentinel" and path else ""
    if kind == "sentinel" and not service:
        raise SetupError("--redis must end with the name that Sentinel monitors, as in /mymaster")
    try:
        if base == "unix":
            return RedisAddress("single", ((unquote(rest), 0),), "", int(options.get("db", "0")), login)
        parsed = [parse_url(f"redis://{host.strip()}") for host in hosts.split(",")]
        nodes = tuple((each["host"], each.get("port") or (26379 if service else 6379)) for each in parsed)
        database = int("/".join(path) or options.get("db", "0"))
    except (ValueError, KeyError):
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
        ("default", sentinel_password) if sentinel_password else login,
        _tls(ca) if base == "rediss" else None,
    )


def _tls(ca: Path | None) -> ssl.SSLContext:
    """Not redis-py's context, which would go on trusting the system's authorities beside `ca`."""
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
