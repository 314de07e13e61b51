"""A config's digest, which is alike on every edge and writer that has the same config.

It covers what the file means, so comments, spelling and order within a table do not change it. It is
published, so it covers nothing that could be found by trying guesses against it: no secret, and of a value
that may hold a credential only whether it is set.
"""

import re
from hashlib import blake2b

from msgspec import Struct

_PRIVATE = re.compile(r"(.*_)?url|.*_headers|when").fullmatch
_BYTES = 6  # as a number it then fits a metric's value exactly


def fingerprint(*parts: object) -> str:
    return blake2b(repr(_public(parts)).encode(), digest_size=_BYTES).hexdigest()


def _public(value: object) -> object:
    if isinstance(value, Struct):
        fields = {key: getattr(value, key) for key in value.__struct_fields__}
        return [(key, bool(each) if _PRIVATE(key) else _public(each)) for key, each in fields.items()]
    if isinstance(value, (list, tuple)):
        return [_public(each) for each in value]
    if isinstance(value, re.Pattern):
        return value.pattern
    return value if value is None else str(value)
