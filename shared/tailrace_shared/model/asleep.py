"""The field that a sleeping channel's state has. streams/lua/asleep.lua reads it too."""

from typing import NamedTuple, Self

KEEP_FOR = 4  # its place among a state's fields


class Asleep(NamedTuple):
    object: str  # its name, without commas or spaces
    size: int  # the object's bytes
    front: int  # the bytes at its start that the newest page needs
    messages: int  # whether or not a rule shows them
    first_id: str
    first_offset: int

    @classmethod
    def parse(cls, field: bytes) -> Self:
        name, size, front, messages, first_id, first_offset = field.decode().split(",")
        return cls(name, int(size), int(front), int(messages), first_id, int(first_offset))

    @classmethod
    def of(cls, state: bytes | None) -> Self | None:
        """From a channel's whole state. None if the channel is awake, or unknown."""
        last = (state or b"").rpartition(b" ")[2]
        return cls.parse(last[1:]) if last.startswith(b"z") and b"," in last else None

    def field(self) -> bytes:
        return ",".join(map(str, self)).encode()

    def added_to(self, state: bytes) -> bytes:
        return b"%b z%b" % (state, self.field())
