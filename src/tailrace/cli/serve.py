"""`tailrace edge` and `tailrace writer`: flags and variables in, a running server out."""

import sys
from contextlib import suppress
from typing import Any

import click

from tailrace.cli.flags import flag, parse_threshold, parsed, server_flags, threshold_flag
from tailrace.local.ticket import received_ticket
from tailrace_shared.config import values
from tailrace_shared.config.settings import InForce, Options
from tailrace_shared.config.watching import Source

_EDGE_PORT, _WRITER_PORT, _METRICS_PORT = 8080, 8081, 9090
_trusted_proxy_flag = flag(
    "--trusted-proxy", multiple=True, metavar="CIDR", help="Believe X-Forwarded-For from these. Repeatable."
)


class _Seconds(click.ParamType):  # type: ignore[type-arg]
    name = "seconds"

    def __init__(self, least: float, most_days: int = 1) -> None:
        self._least, self._most_days = least, most_days

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        seconds = -1.0
        with suppress(ValueError):
            seconds = values.duration(value) / 1000
        with suppress(ValueError):
            seconds = float(str(value).strip().lower().removesuffix("s"))
        if not self._least <= seconds <= self._most_days * 86400:
            span = f"from {self._least}s to {self._most_days}d"
            self.fail(f"{value!r} is not a number of seconds, or a time such as 5m, {span}", param, ctx)
        return seconds


def _load(flags: dict[str, Any], port: int, writing: bool) -> tuple[Options, InForce, Source]:
    """What either server runs with, from the flags that both take and the config file."""
    # Imported here and below, so that --help is quick and neither server loads the other's code.
    from tailrace.cli.sources import source_for
    from tailrace_shared.blobs.store import check_blobs
    from tailrace_shared.config.redis_url import check_prefix, parse_address
    from tailrace_shared.process.listener import parse_bind
    from tailrace_shared.telemetry.logs import configure_logs

    configure_logs(flags["log_format"], flags["log_level"])
    source, blobs, metrics = source_for(flags, writing), flags["blobs"], flags["metrics_bind"]
    settings = source.load()
    options = Options(
        blobs=check_blobs(blobs, create=writing) if blobs else None,
        bind=parse_bind(flags["bind"], port),
        redis=parse_address(flags["redis"], flags["redis_ca"]),
        prefix=check_prefix(flags["prefix"]),
        partitions=flags["partitions"],
        workers=flags["workers"],
        fast_lane=not flags["no_fast_lane"],
        metrics_bind=parse_bind(metrics, _METRICS_PORT, "--metrics-bind") if metrics else None,
    )
    return options, InForce(settings), source


def _listed(given: tuple[str, ...]) -> list[str]:
    return [item for text in given for item in text.replace(",", " ").split()]


@click.command()
@server_flags(_EDGE_PORT)
@flag("--writer", metavar="URL", help="The writer that clients' posts are passed to.")
@flag("--heartbeat", default=25, type=_Seconds(0.05), help="Ping a client after this much silence.")
@flag("--drain", default=20, type=_Seconds(0), help="On SIGTERM, send clients away over this long.")
@flag(
    "--allow-origin", multiple=True, metavar="ORIGIN", help="Serve only pages from these origins. Repeatable."
)
@_trusted_proxy_flag
@flag("--jwks", metavar="URL_OR_FILE", help="Public keys for RS256 and ES256 tokens.")
@flag("--token-audience", metavar="AUD", help="What a token's aud must hold. If unset, it must have none.")
@flag("--token-issuer", metavar="ISS", help="Refuse tokens with another iss.")
def edge(**flags: Any) -> None:
    """Hold subscribers, and deliver to them.

    TAILRACE_TOKEN_SECRET checks HS256 tokens. With TAILRACE_EDGE_KEY and --writer it takes clients' posts.

    \b
    Example:
      tailrace edge --config rules.toml --bind 0.0.0.0:8080 --workers 4
    """
    from tailrace_edge.app import EdgeOptions, run_edge
    from tailrace_edge.auth.jwks import check_source
    from tailrace_shared.http.origins import Origins
    from tailrace_shared.http.proxies import Proxies

    options, in_force, source = _load(flags, _EDGE_PORT, writing=False)
    own = EdgeOptions(
        writer=parsed("--writer", values.http_url, flags["writer"]) if flags["writer"] else None,
        proxies=Proxies(_listed(flags["trusted_proxy"])),
        jwks=check_source(flags["jwks"]) if flags["jwks"] else None,
        token_audience=flags["token_audience"],
        token_issuer=flags["token_issuer"],
        heartbeat=flags["heartbeat"],
        drain=flags["drain"],
        origins=Origins(_listed(flags["allow_origin"])),
    )
    sys.exit(run_edge(options, in_force, source, own))


@click.command()
@server_flags(_WRITER_PORT)
@flag(
    "--wait-replicas",
    default=0,
    type=click.IntRange(0, 100),
    metavar="N",
    help="Acknowledge a write only once this many replicas have it.",
)
@threshold_flag
@flag(
    "--blob-grace",
    default="1d",
    type=_Seconds(1, most_days=90),
    metavar="TIME",
    help="How long a woken channel's object, or an unused blob, stays for a failover or a backup.",
)
@_trusted_proxy_flag
@flag("--console", is_flag=True, help="Serve the operators' console at /console.")
def writer(**flags: Any) -> None:
    """Take publishes, and append them to Redis.

    It needs TAILRACE_API_KEY (or TAILRACE_API_KEY_FILE): the key that backends send as a bearer token.

    \b
    Example:
      TAILRACE_API_KEY=$(openssl rand -hex 32) tailrace writer --config rules.toml
    """
    from tailrace_shared.http.proxies import Proxies
    from tailrace_writer.app import WriterOptions, run_writer

    options, in_force, source = _load(flags, _WRITER_PORT, writing=True)
    own = WriterOptions(
        wait_replicas=flags["wait_replicas"],
        blob_threshold=parse_threshold(flags["blob_threshold"]),
        blob_grace=flags["blob_grace"],
        proxies=Proxies(_listed(flags["trusted_proxy"])),
        console=flags["console"],
        dev_ticket=received_ticket(options.bind[0]),
    )
    sys.exit(run_writer(options, in_force, source, own))
