"""Deciding when to read the config and the secrets again, and whether to believe them."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import structlog
from msgspec import Struct
from msgspec.structs import replace

from tailrace_shared.model.problems import SetupError

from . import files
from .file import load_config
from .settings import Secrets, Settings
from .truncation import MayStillGrow, check_config, check_secrets
from .webhooks import slots_for

logger = structlog.get_logger()

QUIET_SECONDS = 1  # for which no file may change before any is read without a signal
REST_SECONDS = 5  # the same, for a config that would do harm if more of it were still to come

T = TypeVar("T")


class Source(Struct, frozen=True):
    """Where a process's settings come from. Each function raises SetupError."""

    config: Path
    read_secrets: Callable[[], Secrets] = Secrets
    check: Callable[[Settings], None] = lambda settings: None  # against the flags, and the secrets
    fixed: dict[Path, str] = {}  # files that count only at the start, each with its flag

    def load(self) -> Settings:
        secrets = self.read_secrets()
        self.check(settings := replace(load_config(self.config), secrets=secrets))
        for path in self.fixed:
            files.watch(path)
        return replace(settings, webhook_slots=slots_for(settings.webhooks, {}))


class Reloads(Struct):
    """The settings that should be in force, and how the attempts to replace them have gone."""

    settings: Settings
    applied: int = 0
    failed: int = 0
    faults: tuple[str, ...] = ()  # of the last attempt


class Watcher:
    def __init__(self, source: Source, settings: Settings) -> None:
        self.reloads = Reloads(settings)
        self._source = source
        self._seen = dict(files.WATCHED)
        self._changed_at = 0.0
        self._must_rest = False
        self._always_busy = set(filter(files.is_being_written, files.WATCHED))  # as every file seems on NFS
        self._in_place = False  # the config was last changed by writing into it, and not by a rename

    def look(self, asked: bool) -> bool:
        """Call several times a second, `asked` after a SIGHUP. Returns whether `reloads` has changed."""
        stamps = {path: files.stamp(path) for path in files.WATCHED}
        if stamps != self._seen:
            old, new = self._seen.get(self._source.config), stamps.get(self._source.config)
            if not old or not new or old[:2] != new[:2]:
                self._in_place = not old or not new or old.identity == new.identity
            self._seen, self._changed_at, self._must_rest = stamps, time.monotonic(), False
        changed = [path for path, stamp in stamps.items() if stamp != files.WATCHED[path]]
        if not asked and not (changed and self._are_finished(changed)):
            return False
        for path in self._source.fixed.keys() & changed:
            logger.warning("this change needs a restart", setting=self._source.fixed[path], file=str(path))
        earlier = dict(files.WATCHED)
        files.WATCHED.update(stamps)
        try:
            settings, faults = self._read(asked)
        except MayStillGrow as doubt:
            logger.info("waiting in case more is written", cause=str(doubt), seconds=REST_SECONDS)
            files.WATCHED.update(earlier)
            self._must_rest = True
            return False
        if not asked and any(files.stamp(path) != stamp for path, stamp in stamps.items()):
            return False  # written to meanwhile, so there will be another attempt
        self._in_place = self._in_place and bool(faults)
        self._record(settings, faults, "SIGHUP" if asked else "a changed file")
        return True

    def _are_finished(self, changed: list[Path]) -> bool:
        if time.monotonic() - self._changed_at < (REST_SECONDS if self._must_rest else QUIET_SECONDS):
            return False
        if busy := next(filter(files.is_being_written, set(changed) - self._always_busy), None):
            what = "a changed file is still open for writing; close it, or send SIGHUP"
            logger.warning(what, cause=str(busy), every=60)
        return not busy

    def _read(self, asked: bool) -> tuple[Settings, list[str]]:
        """A bad config must not hold up a new secret, nor the other way round."""
        before, source, faults = self.reloads.settings, self._source, []

        def attempt(read: Callable[[], T], otherwise: T) -> T:
            try:
                return read()
            except MayStillGrow:
                raise
            except SetupError as error:
                faults.append(str(error))
            except Exception as error:  # such as nesting without end; no file may stop a server
                faults.append(f"cannot use {source.config} and the secrets: {type(error).__name__}")
            return otherwise

        def read_secrets() -> Secrets:
            check_secrets(before.secrets, secrets := source.read_secrets(), may_be_cut=not asked)
            return secrets

        def read_config() -> Settings:
            after = replace(load_config(source.config), secrets=secrets)
            if self._in_place and not asked:
                check_config(str(source.config), before, after, has_rested=self._must_rest)
            source.check(after)
            return replace(after, webhook_slots=slots_for(after.webhooks, before.webhook_slots))

        secrets = attempt(read_secrets, before.secrets)
        return attempt(read_config, replace(before, secrets=secrets)), faults

    def _record(self, settings: Settings, faults: list[str], trigger: str) -> None:
        before = self.reloads
        self.reloads = Reloads(
            settings, before.applied + (not faults), before.failed + bool(faults), (*faults,)
        )
        for fault in faults:
            logger.error("cannot reload, so the earlier file stays in force", cause=fault, trigger=trigger)
        if not faults:
            new_secrets = settings.secrets != before.settings.secrets
            logger.info("reloaded", trigger=trigger, digest=settings.digest, new_secrets=new_secrets)
