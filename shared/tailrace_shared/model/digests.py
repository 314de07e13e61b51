"""Short, fixed-length names for keys and contents."""

from base64 import urlsafe_b64encode
from hashlib import blake2b


def digest(*parts: bytes) -> bytes:
    hasher = blake2b(digest_size=15)
    for part in parts:
        hasher.update(b"%d:" % len(part))
        hasher.update(part)
    return urlsafe_b64encode(hasher.digest())
