"""An object's name, and where it lies. No I/O.

A name is 32 hex digits: the owner's mark (10), the time in ms (11) and random ones (11). The path is
`sleeping/<3 digits>/<29 digits>.<name>`, where those digits are a digest of the channel's name. So a listing
has a channel's objects side by side, and ten million of them make folders of 2,400.
"""

import re
import secrets
import time
from hashlib import sha256

ROOT = "sleeping/"
MARKERS = ROOT + "marks/"
PATH = re.compile(r"sleeping/([0-9a-f]{3})/([0-9a-f]{29})\.([0-9a-f]{32})(\.stale)?")
STALE = (
    ".stale"  # an empty file beside an object, some of whose text has since been retracted, edited or erased
)
_NAME = re.compile(r"[0-9a-f]{32}")


def new_object_name(mark: str) -> str:
    return f"{mark}{time.time_ns() // 1_000_000:011x}{secrets.randbits(44):011x}"


def is_object_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def mark_of(name: str) -> str:
    return name[:10]


def written_at(name: str) -> int:
    """In ms, by the writer's clock."""
    return int(name[10:21], 16)


def digest_of(channel: bytes) -> str:
    return sha256(channel).hexdigest()[:32]


def path_of(digest: str, name: str) -> str:
    if not is_object_name(name):
        raise ValueError("not an object's name")
    return f"{ROOT}{digest[:3]}/{digest[3:]}.{name}"
