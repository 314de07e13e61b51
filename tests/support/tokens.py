"""The secrets of a test stack, and tokens signed as any JWT library signs them."""

import time

import jwt

API_KEY = "test-api-key-of-a-backend"
EDGE_KEY = "test-edge-key-of-an-edge"
TOKEN_SECRET = "test-token-secret-of-32-bytes-or-more"


def token(*, sub="u1", subscribe=(), publish=(), moderate=None, info=None, expires_in=3600, **options):
    """A token for a test stack. `key`, `algorithm` and `headers` go to PyJWT; the rest are claims."""
    signing = {"key": TOKEN_SECRET, "algorithm": "HS256", "headers": None}
    signing = {name: options.pop(name, default) for name, default in signing.items()}
    grants = {"subscribe": list(subscribe), "publish": list(publish)}
    if info is not None:
        grants["info"] = info
    if moderate is not None:
        grants["moderate"] = moderate
    exp = None if expires_in is None else int(time.time() + expires_in)
    claims = {"sub": sub, "exp": exp, "tailrace": grants, **options}
    return jwt.encode({name: value for name, value in claims.items() if value is not None}, **signing)


def bearer(credential):
    """The headers that carry a token or a key; none for None."""
    return {} if credential is None else {"Authorization": f"Bearer {credential}"}
