"""Tokens: a JWT in, what it grants out."""

import hmac
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from functools import lru_cache
from typing import Any

import jwt
import msgspec
from msgspec import Raw, Struct

from tailrace_shared.config.settings import InForce
from tailrace_shared.model import jsontext, records
from tailrace_shared.model.names import matches
from tailrace_shared.model.problems import Problem

from .jwks import KeySet

TOKEN_BYTES = 16 * 1024
# Expiry is noticed by a timer, so a token counts as expired a moment early, and nothing is delivered late.
EARLY_SECONDS = 0.25
# For `nbf`, which a signer's fast clock would put in our future. `exp` gets none.
CLOCK_SLACK_SECONDS = 60


class Grant(Struct, frozen=True, gc=False):
    expires: float
    sender: str | None
    subscribe: tuple[str, ...]
    publish: tuple[str, ...]
    info: bytes | None  # JSON

    def may_subscribe(self, channel: str) -> bool:
        return channel in self.subscribe or any(matches(pattern, channel) for pattern in self.subscribe)

    def may_publish(self, channel: str) -> bool:
        return any(matches(pattern, channel) for pattern in self.publish)


class _Rights(Struct):
    subscribe: tuple[str, ...] | str = ()
    publish: tuple[str, ...] | str = ()
    info: Raw = Raw()


class _Claims(Struct):
    exp: float
    nbf: float = 0
    sub: str | int | None = None
    iss: str | None = None
    aud: tuple[str, ...] | str = ()
    tailrace: _Rights = msgspec.field(default_factory=_Rights)


_CLAIMS = msgspec.json.Decoder(_Claims)


def expired() -> Problem:
    return Problem("token_expired", "the token has expired")


def _bad(why: str) -> Problem:
    return Problem("unauthorized", f"the token is not valid: {why}")


def _each(value: tuple[str, ...] | str) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value


@lru_cache(maxsize=16)
def _keyed(secret: bytes) -> hmac.HMAC:
    """Copying a keyed hasher is quicker than keying a new one."""
    return hmac.new(secret, digestmod="sha256")


class Verifier:
    def __init__(
        self, in_force: InForce, keys: KeySet | None, audience: str | None, issuer: str | None
    ) -> None:
        self._in_force = in_force
        self._keys = keys
        self._audience = audience
        self._issuer = issuer
        self._signatures = jwt.PyJWS(algorithms=["HS256", "RS256", "ES256"])
        self._headers: dict[bytes, dict[str, Any]] = {}  # a signer's tokens all start alike

    def verify(self, token: bytes) -> Grant:
        if len(token) > TOKEN_BYTES:
            raise _bad(f"it is longer than {TOKEN_BYTES} bytes")
        try:
            claims = jsontext.decode(_CLAIMS, self._payload(token), "its claims")
            sender, rights = None if claims.sub in (None, "") else str(claims.sub), claims.tailrace
            info = bytes(rights.info) or None
            records.labels(None, sender, info)
        except Problem as problem:
            if problem.status in (401, 503):
                raise
            raise _bad(problem.detail) from None
        now = time.time()
        if (expires := claims.exp - EARLY_SECONDS) <= now:
            raise expired()
        if claims.nbf > now + CLOCK_SLACK_SECONDS:
            raise _bad("its nbf has not come yet")
        if self._issuer is not None and claims.iss != self._issuer:
            raise _bad("it is from another issuer")
        if self._audience is not None and self._audience not in _each(claims.aud):
            raise _bad("it is for another audience")
        if self._audience is None and claims.aud:  # it was signed for some other service
            raise _bad("it has an aud, and this edge has no --token-audience")
        return Grant(expires, sender, _each(rights.subscribe), _each(rights.publish), info)

    def _payload(self, token: bytes) -> bytes:
        """The claims, once the signature holds. Each algorithm has only keys of its own kind."""
        try:
            header = self._header(token)
            algorithm = header.get("alg")
            if algorithm == "HS256":
                return self._by_secret(token)
            if algorithm not in ("RS256", "ES256"):
                raise _bad("it must be signed with HS256, RS256 or ES256")
            keys = () if self._keys is None else self._keys.find(algorithm, header.get("kid"))
            for key in keys:
                with suppress(jwt.InvalidSignatureError):
                    return bytes(self._signatures.decode(token, key, [algorithm]))
        except (jwt.PyJWTError, RecursionError, ValueError):
            raise _bad("it is not a JWT") from None
        raise _bad("its signature is wrong" if keys else f"this edge has no {algorithm} key for it")

    def _by_secret(self, token: bytes) -> bytes:
        """Done here because PyJWT takes longer over it than we take over all the rest of a connect."""
        signed, _, signature = token.rpartition(b".")
        _, claims = signed.split(b".")
        secrets = self._in_force.settings.secrets.token_secrets
        for secret in secrets:
            hasher = _keyed(secret).copy()
            hasher.update(signed)
            if hmac.compare_digest(signature.rstrip(b"="), urlsafe_b64encode(hasher.digest())[:-1]):
                return urlsafe_b64decode(claims + b"==")
        raise _bad("its signature is wrong" if secrets else "this edge has no HS256 key for it")

    def _header(self, token: bytes) -> dict[str, Any]:
        start = token.partition(b".")[0]
        if start not in self._headers:
            header = self._signatures.get_unverified_header(token)
            if "crit" in header or "b64" in header:
                raise _bad("its header asks for an extension")
            if len(self._headers) > 16:
                self._headers.clear()
            self._headers[start] = header
        return self._headers[start]
