"""What a server runs with: options that are fixed at its start, and the settings in force."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from tailrace_shared.connections.address import Login, RedisAddress

from .fingerprint import fingerprint
from .limits import Limits
from .locations.location import Location
from .outline import Outline
from .rules import Rules
from .webhooks import Webhook

FIREHOSE_KEEP_FOR = 24 * 3600 * 1000


class Secrets(Struct, frozen=True):
    """Each is a list for rotation: all are accepted, and the first is the one to send."""

    api_keys: Sequence[bytes] = ()
    edge_keys: Sequence[bytes] = ()
    hook_keys: Sequence[bytes] = ()
    token_secrets: Sequence[bytes] = ()
    redis_logins: tuple[Login, Login] = None, None  # for Redis, and for Sentinel


class Written(Struct, frozen=True):
    """The keys that the file itself sets, by table, and their order."""

    rules: Sequence[frozenset[str]] = ()
    defaults: frozenset[str] = frozenset()
    limits: frozenset[str] = frozenset()
    firehose: frozenset[str] = frozenset()
    outline: Outline = Outline()


class Settings(Struct, frozen=True, dict=True):
    """What comes from the config file and the secrets."""

    rules: Rules
    limits: Limits
    secrets: Secrets = Secrets()
    locations: Sequence[Location] = ()
    firehose_keep_for: int = FIREHOSE_KEEP_FOR  # ms
    webhooks: Sequence[Webhook] = ()
    written: Written = Written()
    webhook_slots: dict[str, int] = {}  # in the metrics, which all workers share

    @cached_property
    def digest(self) -> str:
        """Twelve hex digits, which may be shown to anyone."""
        return fingerprint(self.rules.all, self.limits, self.locations, self.firehose_keep_for, self.webhooks)

    @cached_property
    def keeps_content_types(self) -> bool:
        """Only Nchan's subscribers are told a message's content type, so other sites do not store it."""
        return any(each.protocol == "nchan" and each.on_edge for each in self.locations)

    @cached_property
    def has_presence(self) -> bool:
        return any(rule.presence != "none" for rule in self.rules.all)

    @cached_property
    def needs_watermarks(self) -> bool:
        """Only the push stream module's subscribers resume several channels by one time."""
        return any(each.protocol == "push-stream" and each.on_edge for each in self.locations)

    @cached_property
    def soonest_hibernation(self) -> int | None:
        return min(filter(None, (rule.hibernate_after for rule in self.rules.all)), default=None)

    @cached_property
    def has_signals(self) -> bool:
        return any(rule.signals for rule in self.rules.all)


class InForce(Struct):
    """Read `settings` at each use and keep no rule or secret, so that one assignment replaces them all."""

    settings: Settings


class Options(Struct, frozen=True):
    """The flags that both servers take."""

    bind: tuple[str, int]
    redis: RedisAddress
    prefix: str
    partitions: int | None
    workers: int
    fast_lane: bool
    metrics_bind: tuple[str, int] | None
    blobs: str | None
