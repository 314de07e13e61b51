"""Key names. A partition's keys share a hash tag, so one script can touch them all on Redis Cluster."""

from binascii import crc32
from typing import NamedTuple

FORMAT_VERSION = 2  # a prefix starts at 1: see format.py
KNOWN_FORMATS = (b"1", b"2")
DEFAULT_PARTITIONS = 16
TOPICS = 16_384  # channels share them, which bounds what a worker's subscriptions take in Redis


class ChannelKeys(NamedTuple):
    """The five keys that scripts take for a channel: see lua/channel.lua."""

    meta: bytes
    bell: bytes
    state: bytes
    stream: bytes
    notes: bytes


class Keys:
    def __init__(self, prefix: str, partitions: int) -> None:
        self.prefix = prefix.encode()
        self.partitions = partitions
        self._stems = [b"%b:{%d}:" % (self.prefix, partition) for partition in range(partitions)]
        self.metas = [stem + b"meta" for stem in self._stems]
        self.bells = [stem + b"bell" for stem in self._stems]

    def partition(self, name: bytes) -> int:
        return crc32(name) % self.partitions

    def channel(self, partition: int, name: bytes) -> tuple[bytes, ...]:
        """`ChannelKeys` as a plain tuple, which is quicker to make for every message."""
        stem = self._stems[partition]
        meta, bell = self.metas[partition], self.bells[partition]
        return meta, bell, stem + b"h:" + name, stem + b"s:" + name, stem + b"n:" + name

    def of(self, name: bytes) -> ChannelKeys:
        return ChannelKeys(*self.channel(self.partition(name), name))

    def topic(self, name: bytes, database: int) -> bytes:
        """Where a channel's notices go. Pub/Sub ignores databases, so the topic names one."""
        rest, partition = divmod(crc32(name), self.partitions)
        return b"%bt:%d:%d" % (self._stems[partition], database, rest % (TOPICS // self.partitions))

    def dedupe(self, partition: int, digest: bytes) -> bytes:
        return self._stems[partition] + b"k:" + digest

    def rate(self, partition: int, digest: bytes) -> bytes:
        return self._stems[partition] + b"r:" + digest

    def blobs(self, partition: int) -> bytes:
        return self._stems[partition] + b"blobs"

    def parked(self, partition: int) -> bytes:
        return self._stems[partition] + b"parked"

    def objects(self, partition: int) -> bytes:
        return self._stems[partition] + b"objects"

    def firehose(self, partition: int) -> bytes:
        return self._stems[partition] + b"firehose"

    def surplus(self, partition: int) -> bytes:
        return self._stems[partition] + b"surplus"

    def purges(self, partition: int) -> bytes:
        return self._stems[partition] + b"purges"

    def copy(self, partition: int, name: bytes) -> bytes:
        return self._stems[partition] + b"p:" + name

    def retired(self, partition: int) -> bytes:
        return self._stems[partition] + b"retired"

    def mark(self, name: bytes) -> bytes:
        return self._stems[self.partition(name)] + b"m:" + name

    def staging(self, name: bytes) -> tuple[bytes, bytes, bytes]:
        """A waking channel's stream, notes and progress."""
        stem = self._stems[self.partition(name)]
        return stem + b"u:" + name, stem + b"v:" + name, stem + b"y:" + name

    def hibernation(self) -> bytes:
        return self._stems[0] + b"hibernation"

    def for_removal(self, partition: int, name: bytes) -> tuple[bytes, bytes]:
        """What lua/edits.lua touches beside a channel's five keys. It works out the names itself."""
        return self.purges(partition), self.copy(partition, name)

    def for_firehose(self, partition: int) -> tuple[bytes, bytes]:
        """Likewise for lua/firehose.lua."""
        return self.firehose(partition), self.metas[partition]

    def sweep(self) -> bytes:
        return self._stems[0] + b"sweep"

    def listing(self) -> bytes:
        return self._stems[0] + b"listing"

    def webhook(self, name: str) -> bytes:
        return self._stems[0] + b"w:" + name.encode()

    def presence(self) -> list[bytes]:
        """In the order of presence/state.lua."""
        names = b"", b"-rooms", b"-members", b"-lists", b"-shares", b"-leases", b"-due", b"-log"
        return [self._stems[0] + b"presence" + name for name in names]

    def occupancy(self, webhook: str) -> tuple[bytes, bytes]:
        return self.webhook(webhook) + b":occupancy", self.webhook(webhook) + b":occupied"

    def bans(self, partition: int) -> bytes:
        return self._stems[partition] + b"bans"

    def ban_order(self) -> bytes:
        return self._stems[0] + b"ban-order"

    def ban_due(self) -> bytes:
        return self._stems[0] + b"ban-due"

    def locks(self, partition: int) -> bytes:
        return self._stems[partition] + b"locks"

    def revocations(self) -> bytes:
        return self._stems[0] + b"revocations"

    def revoked(self) -> bytes:
        return self._stems[0] + b"revoked"

    def pattern(self, letter: bytes, names: bytes = b"*") -> bytes:
        """For SCAN: every channel's state (h), or its stream (s)."""
        return self.prefix + b":{*}:%b:%b" % (letter, names)

    def channel_of(self, key: bytes) -> bytes | None:
        """The channel whose state or stream this is."""
        name = key[len(self.prefix) :].partition(b"}:")[2][2:]
        return name if key in self.of(name) else None

    def call(self, partition: int, caller: bytes) -> bytes:
        return self._stems[partition] + b"c:" + caller
