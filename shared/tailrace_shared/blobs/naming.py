"""A blob's name, `<folder>/<32 hex digits>`, which tells who wrote the blob and what it holds. No I/O.

From folder 5000 on, the folder is 5000 plus the partition, and the digits are the owner's mark (10), random
ones (14) and the body's CRC-32 (8). A lower folder is the partition itself, and all its digits are random.
"""

import re
import secrets

NAME = re.compile(r"[0-9]{1,4}/[0-9a-f]{32}")
_MARKED = 5000  # above every partition's number


def new_mark() -> str:
    return secrets.token_hex(5)


def start_of(partition: int, mark: str) -> str:
    """What the names of one owner's blobs start with."""
    return f"{_MARKED + partition}/{mark}"


def new_name(partition: int, mark: str, checksum: int) -> str:
    return f"{start_of(partition, mark)}{secrets.token_hex(7)}{checksum:08x}"


def partition_of(name: str) -> int:
    return int(name.partition("/")[0]) % _MARKED


def checksum_of(name: str) -> int | None:
    return int(name[-8:], 16) if int(name.partition("/")[0]) >= _MARKED else None
