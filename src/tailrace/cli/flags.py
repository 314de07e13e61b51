"""The flags that several commands take, and the way to declare one that is also a variable."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from tailrace.local.folder import DEFAULT_FOLDER
from tailrace_shared.config import values
from tailrace_shared.config.limits import MOST_INLINE_BYTES
from tailrace_shared.model.problems import SetupError

T = TypeVar("T")
Decorator = Callable[[Callable[..., None]], Callable[..., None]]

choice = partial(click.Choice, case_sensitive=False)
LOG_LEVEL = choice(["debug", "info", "warning", "error"])
PATH = click.Path(path_type=Path)


def flag(name: str, *names: str, **details: Any) -> Decorator:
    """An option that is also a variable: --redis is TAILRACE_REDIS."""
    variable = "TAILRACE_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, *names, envvar=variable, show_envvar=True, **details)


def together(*options: Decorator) -> Decorator:
    def apply(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


data_flag = flag(
    "--data",
    "data_dir",
    type=click.Path(file_okay=False, path_type=Path),
    default=DEFAULT_FOLDER,
    help="The folder of `tailrace dev`.",
)
blobs_flag = flag(
    "--blobs",
    metavar="URL",
    help="For large bodies and sleeping channels: a folder, or s3://BUCKET/PATH with AWS_*.",
)
threshold_flag = flag(
    "--blob-threshold", default="64KiB", metavar="SIZE", help="A larger body goes to --blobs."
)
redis_ca_flag = flag("--redis-ca", type=PATH, metavar="FILE", help="Certificates to trust for rediss.")
redis_flags = together(
    flag(
        "--redis",
        default="redis://127.0.0.1:6379",
        metavar="URL",
        help="redis://, unix://, redis+sentinel://HOST:PORT,HOST:PORT/SERVICE or "
        "redis+cluster://HOST:PORT,HOST:PORT; rediss for TLS.",
    ),
    redis_ca_flag,
    flag("--prefix", default="tailrace", help="What every key in Redis starts with."),
    flag(
        "--partitions",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="Partitions of a prefix that is new (16 by default). Fixed from then on.",
    ),
)


def server_flags(port: int) -> Decorator:
    return together(
        flag("--config", required=True, type=PATH, metavar="FILE", help="Channel rules, in TOML."),
        flag("--bind", default=f"127.0.0.1:{port}", metavar="HOST:PORT", help="Where to listen."),
        redis_flags,
        blobs_flag,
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
            type=choice(["auto", "json", "console"]),
            help="auto is console at a terminal, and json elsewhere.",
        ),
        flag("--log-level", default="info", type=LOG_LEVEL),
    )


def parse_info(text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    try:
        if isinstance(value := json.loads(text), dict):
            return value
    except (ValueError, RecursionError):
        pass
    raise click.BadParameter('it must be a JSON object such as {"name": "Amber Heron"}', param_hint="--info")


def parse_threshold(text: str) -> int:
    size = parsed("--blob-threshold", values.size, text)
    if not 1024 <= size <= MOST_INLINE_BYTES:
        raise SetupError("--blob-threshold must be from 1 KiB to 1 MiB")
    return size


def parsed(name: str, parse: Callable[[str], T], text: str) -> T:
    """A flag's value, read as the config file would read it."""
    try:
        return parse(text)
    except ValueError as error:
        raise SetupError(f"{name}: {error}") from None
