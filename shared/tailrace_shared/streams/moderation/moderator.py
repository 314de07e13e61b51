"""Retracting a message, erasing a channel, and describing one."""

import secrets
from functools import partial
from itertools import chain

from tailrace_shared.config.rules import NO_RULE, Rule, Rules, no_rule
from tailrace_shared.connections.connection import Argument, Script
from tailrace_shared.model import records
from tailrace_shared.model.digests import digest
from tailrace_shared.model.positions import Position
from tailrace_shared.streams.firehose.listing import firehose_for
from tailrace_shared.streams.hibernation.waker import Waker
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.retention.rule_sets import Retention
from tailrace_shared.streams.room import Room
from tailrace_shared.streams.scripts import load_script

from .describe import Description, describe
from .writes import Writes

_RETRACT = load_script("moderation/retract")
_ERASE = load_script("moderation/erase")
_OWN_RETRIES_MS = 120_000  # an erasure is remembered at least this long, so our own retry is harmless


class Moderator:
    def __init__(
        self, log: Log, retention: Retention, wait_replicas: int, waker: Waker | None = None
    ) -> None:
        self.waker = waker or Waker(log, retention, Room(log))
        self._log = log
        self._retention = retention
        self.writes = Writes(log, wait_replicas)

    async def retract(self, channel: bytes, *targets: Position) -> int:
        """Returns how many of them are, or were, messages. It is one call, so give about 100 at most."""
        partition = await self._partition(channel)
        keys = self._log.keys.for_removal(partition, channel)
        pairs = [(id, records.pack(records.RETRACTION, id)) for id in map(bytes, dict.fromkeys(targets))]
        write = partial(self._write, _RETRACT, channel, [*keys], *chain(*pairs))
        count = await write()
        while count < 0:  # the channel is asleep
            count = await self.waker.for_removal(channel, write)
        return count

    async def erase(
        self, channel: bytes, rule: Rule, key: str | None, always: bool = False, text: bytes = b""
    ) -> None:
        """A repeat under the same `key` erases nothing. Without a key, only our own retries are safe.

        With `always`, the subscribers of an empty channel are told too. Those of push stream get `text`.
        """
        # No channel's name has a `*`, so this is no message's key.
        attempt = digest(b"*erase", channel, key.encode() if key else secrets.token_bytes(16))
        partition = await self._partition(channel)
        keys = [self._log.keys.copy(partition, channel), self._log.keys.dedupe(partition, attempt)]
        keys += *self._log.keys.staging(channel), self._log.keys.retired(partition)
        remembered = max(rule.dedupe_for if key else 0, _OWN_RETRIES_MS)
        await self._write(_ERASE, channel, keys, remembered, int(always), text)

    async def describe(self, channel: bytes, rule: Rule) -> Description:
        return (await describe(self._log, {channel: rule}))[channel]

    async def rule_of(self, rules: Rules, channel: str) -> Rule:
        """As `Rules.for_backend`, but a name with no rule and nothing stored is refused as a likely typo."""
        rule = rules.for_backend(channel)
        if rule is NO_RULE and (await self.describe(channel.encode(), rule)).last_id is None:
            raise no_rule(channel)
        return rule

    async def _partition(self, channel: bytes) -> int:
        """The number of partitions and the earlier rules are not known until Redis has been reached."""
        await self._log.with_retries(self._retention.asked.wait)
        return self._log.keys.partition(channel)

    async def _write(self, script: Script, channel: bytes, more_keys: list[bytes], *more: Argument) -> int:
        firehose = firehose_for(self._log, channel, self._retention.rule_of(channel))
        names, arguments = self._log.keys, (channel, self._retention.of(channel), *more, firehose)
        keys = [*names.of(channel), *more_keys, *names.for_firehose(self._log.group_of(channel))]
        return int(await self.writes.run(names.partition(channel), script, keys, arguments, named=True))
