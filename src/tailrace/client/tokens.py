"""Signing the tokens that let a browser, or any other client of an edge, subscribe and post."""

import math
import time
from collections.abc import Iterable, Mapping
from typing import Any

from tailrace.client.calls import encode_json

_LARGEST_TOKEN = 16 * 1024  # bytes: an edge reads no more
_SHORTEST_SECRET = 32  # bytes: an edge starts with no less


def sign_token(
    secret: str,
    *,
    sub: str | None = None,
    subscribe: str | Iterable[str] = (),
    publish: str | Iterable[str] = (),
    moderate: str | Iterable[str] = (),
    info: Mapping[str, Any] | None = None,
    expires_in: float = 3600,
) -> str:
    """A token for the channels that match `subscribe` and `publish`, good for `expires_in` seconds.

    `secret` is the edges' TAILRACE_TOKEN_SECRET; of a list, the first signs. `sub` and `info` become the
    `sender` and `info` of the holder's posts, so every subscriber can read them. In the channels that match
    `moderate`, the holder may retract anyone's message.
    """
    import jwt  # here, because it loads `cryptography`, which most users of the client never need

    keys = keys_of(secret)
    if not keys:
        raise ValueError("the token secret is empty")
    if any(len(key.encode()) < _SHORTEST_SECRET for key in keys):
        what = "the token secret"
        if len(keys) > 1:
            what = f"a comma or a line break splits the token secret into {len(keys)} keys, and one"
        raise ValueError(f"{what} is shorter than {_SHORTEST_SECRET} bytes, which no edge accepts")
    if sub is not None and not (isinstance(sub, str) and sub):
        raise ValueError("sub must be text, and not empty: for a numeric ID, pass str(id)")
    if not 0 < expires_in < math.inf:
        raise ValueError("expires_in must be a number of seconds above 0")
    grants: dict[str, Any] = {"subscribe": _patterns(subscribe), "publish": _patterns(publish)}
    if moderated := _patterns(moderate):
        grants["moderate"] = moderated
    if info is not None:
        grants["info"] = dict(info)
    now = time.time()
    # Rounded down, `iat` cannot put a token after a revocation that followed its signing.
    claims: dict[str, Any] = {"iat": math.floor(now), "exp": math.ceil(now + expires_in), "tailrace": grants}
    if sub is not None:
        claims["sub"] = sub
    token = jwt.PyJWS().encode(encode_json(claims), keys[0], algorithm="HS256")
    if len(token) > _LARGEST_TOKEN:
        raise ValueError(f"the token would be over {_LARGEST_TOKEN} bytes: use wildcards, or less info")
    return token


def keys_of(secret: str) -> list[str]:
    """A secret's variable may hold a list, for rotation."""
    return [key.strip() for key in secret.replace("\n", ",").split(",") if key.strip()]


def _patterns(given: str | Iterable[str]) -> list[str]:
    # Taken letter by letter, "room:*" would grant "*".
    patterns = [given] if isinstance(given, str) else list(given)
    if not all(isinstance(pattern, str) and pattern for pattern in patterns):
        raise ValueError('subscribe, publish and moderate take channel names, or patterns such as "room:*"')
    return patterns
