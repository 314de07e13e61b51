"""Two copies of a channel, one awake and one asleep, and what each tells its readers."""

from tailrace_shared.blobs.object_names import digest_of, new_object_name, path_of
from tailrace_shared.blobs.objects import NewObject, Objects
from tailrace_shared.blobs.part_cache import PartCache
from tailrace_shared.blobs.store import Blobs
from tailrace_shared.model.hibernation.packing import PART_BYTES, Packer
from tailrace_shared.model.hibernation.parts import Stored
from tailrace_shared.model.positions import position
from tailrace_shared.streams.scripts import _source

MARK = "0123456789"
_ENTRIES = (
    _source("lua/channel")
    + _source("lua/edits")
    + """
local keys, found = channel_keys(1), {}
local head = load_head(keys)
for i, raw in ipairs(redis.call('XRANGE', keys.stream, '-', '+')) do
  found[i] = {raw[1], raw[2][2], raw[2][4], raw[2][6], as_edited(keys, head, raw[1], raw[2][6])}
end
return found
"""
)


class Twins:
    """Unlike the `Sleeper`, it leaves the awake channel as it is, and can make the parts tiny."""

    def __init__(self, log, folder):
        self.log, self.call, self.folder = log, log.primary(0).call, folder
        self.blobs = Blobs(str(folder), "tailrace")
        self.objects = Objects(self.blobs)

    async def begin(self, blob_bytes=2**28):
        await self.objects.place_marker(MARK)
        self.forget(blob_bytes)

    def forget(self, blob_bytes=2**28):
        self.log.parts = PartCache(self.blobs, blob_bytes)

    async def copy_asleep(self, awake, asleep, part_bytes=PART_BYTES):
        """Returns the object's header and file, or None if the channel has no entries."""
        keys = self.log.keys.of(awake)
        if not (rows := await self.call(b"EVAL", _ENTRIES, len(keys), *keys)):
            return None
        flat = await self.call(
            b"EVAL", "return redis.call('ZRANGE', KEYS[1], 0, -1, 'WITHSCORES')", 1, keys.notes
        )
        packer, state = Packer(part_bytes), await self.call(b"GET", keys.state)
        packer.add(
            [Stored(position(at), position(prev), int(offset), *texts) for at, prev, offset, *texts in rows],
            [(int(float(score)), text) for text, score in zip(flat[::2], flat[1::2], strict=True)],
        )
        packed = packer.finish(b"tailrace", asleep, state, 0)
        field = packed.header.asleep(new_object_name(MARK))
        await self.objects.put([NewObject(asleep, field.object, field.size, packed.chunks)])
        await self.call(b"SET", self.log.keys.of(asleep).state, field.added_to(state))
        return packed.header, self.folder / "tailrace" / path_of(digest_of(asleep), field.object)
