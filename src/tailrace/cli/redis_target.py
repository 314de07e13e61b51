"""What the commands that speak to Redis share: finding it, and ending on a fault or a signal."""

import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from tailrace.cli.output import BROKEN_PIPE, inert, note
from tailrace.cli.target import NoAnswer
from tailrace.local.folder import DevFolder
from tailrace.local.redis_server import dev_redis
from tailrace.transfer.text import BadInput
from tailrace_shared.blobs.part_cache import PartCache
from tailrace_shared.blobs.store import Blobs, Unreachable, check_blobs, open_blobs
from tailrace_shared.config.limits import Limits
from tailrace_shared.config.redis_url import check_prefix, parse_address
from tailrace_shared.connections.address import RedisAddress
from tailrace_shared.connections.errors import Damaged, Full, Unavailable
from tailrace_shared.model.problems import Problem, SetupError
from tailrace_shared.model.transfer import TransferError
from tailrace_shared.streams.transfer.pinned import PinnedLog
from tailrace_shared.telemetry.logs import configure_logs

_STDERR = 2
_CLEAR_BAR = "\r\x1b[2K\x1b[?25h"  # and show the cursor again


def find_redis(flags: dict[str, Any]) -> tuple[RedisAddress, str | None]:
    """And the store for blobs that goes with it."""
    configure_logs("console", "error")  # a fault ends the command, and is told once
    folder, blobs = DevFolder(flags["data_dir"]), flags.get("blobs")
    if _means_dev(folder):
        if not folder.running():
            raise SetupError(f"`tailrace dev` is not running from {folder.path}; start it, or give --redis")
        address, blobs = dev_redis(folder), blobs or str(folder.path / "blobs")
        if address is None:
            raise SetupError("`tailrace dev` has no Redis of its own; give this command the same --redis")
    else:
        address = parse_address(flags["redis"], flags["redis_ca"])
    return address, blobs


async def open_log(
    flags: dict[str, Any], create: bool, create_store: bool | None = None
) -> tuple[PinnedLog, Blobs | None]:
    prefix, (address, blobs) = check_prefix(flags["prefix"]), find_redis(flags)
    store = open_blobs(
        check_blobs(blobs, create if create_store is None else create_store) if blobs else None, prefix
    )
    pinned = PinnedLog(address, prefix, flags["partitions"])
    pinned.log.parts = PartCache(store, Limits().blob_bytes)
    await pinned.open(create)
    return pinned, store


def note_wait() -> None:
    note("Waiting for the writers to put quiet channels to sleep. If this stalls, their log has the cause.")


def _means_dev(folder: DevFolder) -> bool:
    """A `tailrace dev` that is stopped must not turn into whatever Redis is on the default port."""
    source = click.get_current_context().get_parameter_source
    if source("redis") is ParameterSource.DEFAULT:
        return source("data_dir") is not ParameterSource.DEFAULT or folder.path.exists()
    if source("data_dir") is not ParameterSource.COMMANDLINE:
        return False
    if source("redis") is ParameterSource.COMMANDLINE:
        raise click.UsageError("Give --redis or --data, not both.")
    return True


@contextmanager
def explained(outcome: str, leftover: Path | None = None) -> Iterator[None]:
    """End with the cause of a fault, and then `outcome`. A signal also deletes the file `leftover`."""

    def failure(cause: object, lasting: bool = True) -> click.ClickException:
        return (click.ClickException if lasting else NoAnswer)(f"{inert(str(cause))}.\n{outcome}")

    try:
        with _ending_on_signals(outcome, leftover):
            yield
    except Full:
        raise failure("Redis is out of memory; raise its maxmemory, or make room") from None
    except Unavailable as error:
        raise failure(f"Redis: {error.cause}", lasting=isinstance(error, Damaged)) from None
    except Unreachable as error:
        raise failure(f"--blobs: {error.cause}", lasting=False) from None
    except Problem as problem:
        raise failure(problem.detail, lasting=problem.status != 503) from None
    except BrokenPipeError:
        raise SystemExit(BROKEN_PIPE) from None
    except (BadInput, SetupError, TransferError, OSError, UnicodeError) as error:
        raise failure(error) from None


@contextmanager
def _ending_on_signals(last_words: str, leftover: Path | None) -> Iterator[None]:
    """These commands are safe to kill at any point, so the process just exits.

    asyncio's own Ctrl-C takes effect at the next `await`, which never comes while a pipe is stalled.
    """

    def end(number: int, frame: object) -> None:
        with suppress(OSError):
            if leftover is not None:
                leftover.unlink(missing_ok=True)
            os.write(_STDERR, f"{_CLEAR_BAR * os.isatty(_STDERR)}{last_words}\n".encode())
        os._exit(128 + number)

    with ExitStack() as handlers:
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                handlers.callback(signal.signal, number, signal.signal(number, end))
        yield
