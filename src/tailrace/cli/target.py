"""Which server a command talks to, with which secret, and how it reports failure."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import click

from tailrace import Client, TailraceError, Unavailable
from tailrace.cli.flags import Decorator, data_flag, flag, together
from tailrace.cli.output import inert
from tailrace.local.folder import API_KEY, DEFAULT_STACK, DevFolder
from tailrace_shared.config.secrets import secret, secrets

_INTERRUPTED = 130  # what a shell reports for SIGINT


class NoAnswer(click.ClickException):
    exit_code = 3


@contextmanager
def reporting_errors(mistake: type[Exception] = ValueError) -> Iterator[None]:
    """Turn what the client raises into a message and an exit status. A `mistake` is a usage error."""
    try:
        yield
    except (TailraceError, OSError) as error:
        raise click.ClickException(inert(str(error))) from error
    except UnicodeError as error:
        raise click.UsageError("Names, keys and cursors must be valid UTF-8.") from error
    except (ValueError, mistake) as error:
        raise click.UsageError(inert(str(error))) from error
    except KeyboardInterrupt:
        raise SystemExit(_INTERRUPTED) from None


@dataclass(frozen=True)
class Target:
    edge: str | None
    writer: str | None
    folder: DevFolder
    retry_for: float

    @contextmanager
    def client(self, server: Literal["edge", "writer", "either"]) -> Iterator[Client]:
        """A client whose errors, inside the block, become a message and an exit status."""
        with reporting_errors(), self._client(server) as client:
            try:
                yield client
            except Unavailable as error:
                guessed = not (self.edge or self.writer or self.folder.running())
                hint = "\nStart `tailrace dev` in this folder, or give a server's address." * guessed
                raise NoAnswer(inert(str(error)) + hint) from error

    def _client(self, server: str) -> Client:
        writer, api_key = (None, None) if server == "edge" else self.writer_and_key()
        if writer:
            return Client(writer=writer, api_key=api_key, retry_for=self.retry_for)
        if server == "writer" or (self.writer and not self.edge):
            fix = f"Set {API_KEY}, or run this in the folder of a running `tailrace dev`."
            raise click.UsageError(f"The writer needs the API key. {fix}")
        return Client(edge=self.edge_address(), token=secret("TAILRACE_TOKEN"), retry_for=self.retry_for)

    def edge_address(self) -> str:
        return self.edge or (self.folder.running() or DEFAULT_STACK).edges[0]

    def writer_and_key(self) -> tuple[str, str] | tuple[None, None]:
        """Both None if there is no key, or only an edge was named."""
        if self.edge and not self.writer:
            return None, None
        dev = self.folder.running() or DEFAULT_STACK
        writer = self.writer or dev.writer
        if keys := secrets(API_KEY):
            return writer, keys[0].decode()
        # The folder's key goes to the stack that holds the folder, and nowhere else.
        if dev.key_in_folder and writer.rstrip("/") == dev.writer:
            return writer, self.folder.secret(API_KEY)
        return None, None


def with_target(*roles: str, retries: bool = True) -> Decorator:
    """Give a command a flag for each role's address, and a `Target` as its first argument."""

    def pass_target(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(data_dir: Path, retry_for: float = 0, **options: Any) -> None:
            edge, writer = options.pop("edge", None), options.pop("writer", None)
            command(Target(edge, writer, DevFolder(data_dir), retry_for), **options)

        return run

    about = "The {}'s address. By default, that of `tailrace dev`."
    addresses = [flag(f"--{role}", metavar="URL", help=about.format(role)) for role in roles]
    retry_for = click.option(
        "--retry-for",
        type=click.FloatRange(min=0),
        default=3,
        metavar="SECONDS",
        help="How long to keep trying a server that does not answer.",
    )
    return together(*addresses, data_flag, *[retry_for] * retries, pass_target)
