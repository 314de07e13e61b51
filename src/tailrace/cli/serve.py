"""`tailrace edge` and `tailrace writer`: flags and variables in, a running server out."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from tailrace_shared.config import values
from tailrace_shared.config.limits import MOST_INLINE_BYTES
from tailrace_shared.config.secrets import TOKEN_SECRET_BYTES, strong_secrets
from tailrace_shared.model.problems import SetupError

if TYPE_CHECKING:
    from tailrace_shared.config.settings import InForce, Options, Secrets

F = TypeVar("F", bound=Callable[..., Any])


class _Seconds(click.ParamType):  # type: ignore[type-arg]
    name = "seconds"

    def __init__(self, least: float) -> None:
        self._least = least

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            seconds = float(str(value).strip().lower().removesuffix("s"))
        except ValueError:
            seconds = -1
        if not self._least <= seconds <= 86400:
            self.fail(f"{value!r} is not a number of seconds from {self._least} to 86400", param, ctx)
        return seconds


def flag(name: str, *names: str, **details: Any) -> Callable[[F], F]:
    """An option that is also a variable: --redis is TAILRACE_REDIS."""
    variable = "TAILRACE_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, *names, envvar=variable, show_envvar=True, show_default=True, **details)


def together(*options: Callable[[F], F]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def redis_flags() -> Callable[[F], F]:
    return together(
        flag(
            "--redis",
            default="redis://127.0.0.1:6379",
            metavar="URL",
            help="redis://, unix://, redis+sentinel://HOST:PORT,HOST:PORT/SERVICE or "
            "redis+cluster://HOST:PORT,HOST:PORT; rediss for TLS.",
        ),
        flag(
            "--redis-ca",
            type=click.Path(path_type=Path),
            metavar="FILE",
            help="Certificates to trust for rediss.",
        ),
        flag("--prefix", default="tailrace", help="What every key in Redis starts with."),
        flag(
            "--partitions",
            type=click.IntRange(1, 1024),
            metavar="N",
            help="Partitions of a prefix that is new (16 by default). Fixed from then on.",
        ),
    )


def blobs_flag() -> Callable[[F], F]:
    return flag(
        "--blobs",
        metavar="URL",
        help="Where large bodies are kept: a folder, or s3://BUCKET/PATH with AWS_*.",
    )


def threshold_flag() -> Callable[[F], F]:
    return flag("--blob-threshold", default="64KiB", metavar="SIZE", help="A larger body goes to --blobs.")


def _server_flags(port: int) -> Callable[[F], F]:
    return together(
        flag(
            "--config",
            required=True,
            type=click.Path(path_type=Path),
            metavar="FILE",
            help="Channel rules, in TOML.",
        ),
        flag("--bind", default=f"127.0.0.1:{port}", metavar="HOST:PORT", help="Where to listen."),
        redis_flags(),
        blobs_flag(),
        flag(
            "--workers",
            default=1,
            type=click.IntRange(1, 1024),
            metavar="N",
            help="Processes, one for each core.",
        ),
        flag("--metrics-bind", metavar="HOST:PORT", help="Serve Prometheus metrics here, at /metrics."),
        flag("--no-fast-lane", is_flag=True, help="Serve every request with Quart."),
        flag(
            "--log-format",
            default="auto",
            type=click.Choice(["auto", "json", "console"], case_sensitive=False),
            help="auto is console at a terminal, and json elsewhere.",
        ),
        flag(
            "--log-level",
            default="info",
            type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
        ),
    )


@contextmanager
def setting_up() -> Iterator[None]:
    try:
        yield
    except SetupError as error:
        raise click.ClickException(str(error)) from None


def _settings(
    flags: dict[str, Any], port: int, secrets: "Secrets", writing: bool = False
) -> tuple["Options", "InForce"]:
    # Imported here and below so that --help, which loads this module, stays quick.
    from tailrace_shared.blobs.store import check_blobs
    from tailrace_shared.config.file import load_config
    from tailrace_shared.config.redis_url import check_prefix, parse_address
    from tailrace_shared.config.settings import InForce, Options, Settings
    from tailrace_shared.process.listener import parse_bind
    from tailrace_shared.telemetry.logs import configure_logs

    configure_logs(flags["log_format"], flags["log_level"])
    config = load_config(flags["config"])
    if config.limits.message_bytes > MOST_INLINE_BYTES and not flags["blobs"]:
        raise SetupError("a message_bytes above 1 MiB needs --blobs, to keep such bodies out of Redis")
    options = Options(
        blobs=check_blobs(flags["blobs"], create=writing) if flags["blobs"] else None,
        bind=parse_bind(flags["bind"], port),
        redis=parse_address(flags["redis"], flags["redis_ca"]),
        prefix=check_prefix(flags["prefix"]),
        partitions=flags["partitions"],
        workers=flags["workers"],
        fast_lane=not flags["no_fast_lane"],
        metrics_bind=parse_bind(metrics, 9090, "--metrics-bind")
        if (metrics := flags["metrics_bind"])
        else None,
    )
    return options, InForce(Settings(config.rules, config.limits, secrets))


def _url(name: str, value: str | None) -> str | None:
    try:
        return values.http_url(value) if value else None
    except ValueError as error:
        raise SetupError(f"{name}: {error}") from None


def parse_threshold(text: str) -> int:
    try:
        size = values.size(text)
    except ValueError as error:
        raise SetupError(f"--blob-threshold: {error}") from None
    if not 1024 <= size <= MOST_INLINE_BYTES:
        raise SetupError("--blob-threshold must be from 1 KiB to 1 MiB")
    return size


def _listed(given: tuple[str, ...]) -> list[str]:
    return [item for text in given for item in text.replace(",", " ").split()]


@click.command()
@_server_flags(8080)
@flag("--writer", metavar="URL", help="The writer that clients' posts are passed to.")
@flag("--heartbeat", default=25, type=_Seconds(0.05), help="Ping a client after this much silence.")
@flag("--drain", default=20, type=_Seconds(0), help="On SIGTERM, send clients away over this long.")
@flag(
    "--allow-origin", multiple=True, metavar="ORIGIN", help="Serve only pages from these origins. Repeatable."
)
@flag(
    "--trusted-proxy", multiple=True, metavar="CIDR", help="Believe X-Forwarded-For from these. Repeatable."
)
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
    from tailrace_edge.auth.proxies import Proxies
    from tailrace_shared.config.settings import Secrets
    from tailrace_shared.http.origins import Origins

    with setting_up():
        secrets = Secrets(
            edge_keys=strong_secrets("TAILRACE_EDGE_KEY"),
            token_secrets=strong_secrets("TAILRACE_TOKEN_SECRET", TOKEN_SECRET_BYTES),
        )
        options, in_force = _settings(flags, 8080, secrets)
        own = EdgeOptions(
            writer=_url("--writer", flags["writer"]),
            proxies=Proxies(_listed(flags["trusted_proxy"])),
            jwks=check_source(flags["jwks"]) if flags["jwks"] else None,
            token_audience=flags["token_audience"],
            token_issuer=flags["token_issuer"],
            heartbeat=flags["heartbeat"],
            drain=flags["drain"],
            origins=Origins(_listed(flags["allow_origin"])),
        )
        sys.exit(run_edge(options, in_force, own))


@click.command()
@_server_flags(8081)
@flag(
    "--wait-replicas",
    default=0,
    type=click.IntRange(0, 100),
    metavar="N",
    help="Acknowledge a write only once this many replicas have it.",
)
@threshold_flag()
@flag(
    "--blob-grace",
    default=86400,
    type=_Seconds(1),
    help="Delete our own blob that no message refers to once it is this old.",
)
def writer(**flags: Any) -> None:
    """Take publishes, and append them to Redis.

    It needs TAILRACE_API_KEY (or TAILRACE_API_KEY_FILE): the key that backends send as a bearer token.

    \b
    Example:
      TAILRACE_API_KEY=$(openssl rand -hex 32) tailrace writer --config rules.toml
    """
    from tailrace_shared.config.settings import Secrets
    from tailrace_writer.app import WriterOptions, run_writer
    from tailrace_writer.posts.filters import signing_key

    with setting_up():
        if not (api_keys := strong_secrets("TAILRACE_API_KEY")):
            raise SetupError(
                "set TAILRACE_API_KEY (or TAILRACE_API_KEY_FILE) to the key that backends will send"
            )
        edge_keys = strong_secrets("TAILRACE_EDGE_KEY")
        if set(edge_keys) & set(api_keys):
            raise SetupError(
                "TAILRACE_EDGE_KEY must differ from TAILRACE_API_KEY, or posts would skip every check"
            )
        hook_keys = [signing_key(secret) for secret in strong_secrets("TAILRACE_HOOK_SECRET")]
        options, in_force = _settings(flags, 8081, Secrets(api_keys, edge_keys, hook_keys), writing=True)
        threshold = parse_threshold(flags["blob_threshold"])
        own = WriterOptions(flags["wait_replicas"], threshold, flags["blob_grace"])
        sys.exit(run_writer(options, in_force, own))
