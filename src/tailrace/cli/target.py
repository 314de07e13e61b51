"""Which server `publish`, `tail` and `history` talk to, with which secret, and how they report failure."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import click

from tailrace import Client, TailraceError, Unavailable
from tailrace.cli.output import inert
from tailrace.local.folder import (
    API_KEY,
    DEFAULT_EDGE_PORTS,
    DEFAULT_FOLDER,
    DEFAULT_WRITER_PORT,
    DevFolder,
    address,
)
from tailrace_shared.config.secrets import secret, secrets
from tailrace_shared.model.problems import SetupError

_INTERRUPTED = 130  # what a shell reports for SIGINT


class NoAnswer(click.ClickException):
    exit_code = 3


@dataclass(frozen=True)
class Target:
    edge: str | None
    writer: str | None
    folder: DevFolder
    retry_for: float

    @contextmanager
    def client(self, server: Literal["edge", "writer", "either"]) -> Iterator[Client]:
        """A client whose errors, inside the block, become a message and an exit status."""
        try:
            writer, api_key = (None, None) if server == "edge" else self._writer_and_key()
            if writer is None and (server == "writer" or (self.writer and not self.edge)):
                raise click.UsageError(
                    f"The writer needs the API key. Set {API_KEY}, or run this in the folder of a running "
                    "`tailrace dev`."
                )
            edge = None if writer else self._edge()
            token = None if writer else secret("TAILRACE_TOKEN")
            client = Client(edge=edge, writer=writer, api_key=api_key, token=token, retry_for=self.retry_for)
            with client:
                yield client
        except Unavailable as error:
            lost = not (self.edge or self.writer or self.folder.running())
            hint = "\nStart `tailrace dev` in this folder, or give a server's address." * lost
            raise NoAnswer(inert(str(error)) + hint) from error
        except (TailraceError, SetupError, OSError) as error:
            raise click.ClickException(inert(str(error))) from error
        except UnicodeError as error:
            raise click.UsageError("Names, keys and cursors must be valid UTF-8.") from error
        except ValueError as error:
            raise click.UsageError(inert(str(error))) from error
        except KeyboardInterrupt:
            raise SystemExit(_INTERRUPTED) from None

    def _edge(self) -> str:
        if self.edge:
            return self.edge
        dev = self.folder.running()
        return dev.edges[0] if dev else address(DEFAULT_EDGE_PORTS[0])

    def _writer_and_key(self) -> tuple[str, str] | tuple[None, None]:
        """Both None if there is no key, or only an edge was named."""
        if self.edge and not self.writer:
            return None, None
        dev = self.folder.running()
        writer = self.writer or (dev.writer if dev else address(DEFAULT_WRITER_PORT))
        if keys := secrets(API_KEY):
            return writer, keys[0].decode()
        # The folder's key goes to the stack that holds the folder, and nowhere else.
        if dev and dev.key_in_folder and writer.rstrip("/") == dev.writer:
            return writer, self.folder.secret(API_KEY)
        return None, None


data_option = click.option(
    "--data",
    "data_dir",
    type=click.Path(file_okay=False, path_type=Path),
    default=DEFAULT_FOLDER,
    envvar="TAILRACE_DATA",
    show_default=True,
    show_envvar=True,
    help="The folder of `tailrace dev`.",
)


def with_target(*roles: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command a flag for each role's address, and a `Target` as its first argument."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @data_option
        @click.option(
            "--retry-for",
            type=click.FloatRange(min=0),
            default=3,
            show_default=True,
            metavar="SECONDS",
            help="How long to keep trying a server that does not answer.",
        )
        @functools.wraps(command)
        def run(data_dir: Path, retry_for: float, **options: Any) -> None:
            edge, writer = options.pop("edge", None), options.pop("writer", None)
            command(Target(edge, writer, DevFolder(data_dir), retry_for), **options)

        for role in reversed(roles):
            click.option(
                f"--{role}",
                metavar="URL",
                envvar=f"TAILRACE_{role.upper()}",
                show_envvar=True,
                help=f"The {role}'s address. By default, that of `tailrace dev`.",
            )(run)
        return run

    return decorate
