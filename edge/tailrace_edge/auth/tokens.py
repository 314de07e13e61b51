"""Verifying a JWT, and reading what it grants."""

import hmac
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from functools import lru_cache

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
# A signer whose clock is fast puts `nbf` in our future. `exp` gets no such slack.
CLOCK_SLACK_SECONDS = 60


class Grant(Struct, frozen=True, gc=False):
    expires: float
    sender: str | None
    subscribe: tuple[str, ...]
    publish: tuple[str, ...]
    info: bytes | None  # JSON
    moderate: tuple[str, ...] = ()
    issued: float = 0  # its `iat`
    signer: object = None  # the secret or public key that it was checked with

    def may_subscribe(self, channel: str) -> bool:
        return channel in self.subscribe or any(matches(pattern, channel) for pattern in self.subscribe)

    def may_publish(self, channel: str) -> bool:
        return any(matches(pattern, channel) for pattern in self.publish)

    def may_moderate(self, channel: str) -> bool:
        return any(matches(pattern, channel) for pattern in self.moderate)


class _Rights(Struct):
    subscribe: tuple[str, ...] | str = ()
    publish: tuple[str, ...] | str = ()
    moderate: tuple[str, ...] | str = ()
    info: Raw = Raw()


class _Claims(Struct):
    exp: float
    nbf: float = 0
    iat: object = None
    sub: str | int | None = None
    iss: str | None = None
    aud: tuple[str, ...] | str = ()
    tailrace: _Rights = msgspec.field(default_factory=_Rights)


_CLAIMS = msgspec.json.Decoder(_Claims)


def expired() -> Problem:
    return Problem("token_expired", "the token has expired")


def withdrawn() -> Problem:
    return _bad("the key that signed it has been withdrawn")


def _bad(why: str) -> Problem:
    return Problem("unauthorized", f"the token is not valid: {why}")


def _each(value: tuple[str, ...] | str) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value


@lru_cache(maxsize=16)
def _keyed(secret: bytes) -> hmac.HMAC:
    """Copying a keyed hasher is quicker than keying a new one."""
    return hmac.new(secret, digestmod="sha256")


@lru_cache(maxsize=16)
def _algorithm_and_key_id(header: bytes) -> tuple[object, object]:
    """Cached, because all the tokens of one signer have the same header."""
    fields = jwt.get_unverified_header(header + b"..")
    if "crit" in fields or "b64" in fields:
        raise _bad("its header asks for an extension")
    return fields.get("alg"), fields.get("kid")


class Verifier:
    """PyJWT takes longer over HS256 and the claims than all the rest of a connect, so we check those."""

    def __init__(
        self, in_force: InForce, keys: KeySet | None, audience: str | None, issuer: str | None
    ) -> None:
        self._in_force = in_force
        self._keys = keys
        self._audience = audience
        self._issuer = issuer

    def verify(self, token: bytes) -> Grant:
        if len(token) > TOKEN_BYTES:
            raise _bad(f"it is longer than {TOKEN_BYTES} bytes")
        payload, signer = self._payload(token)
        try:
            claims = jsontext.decode(_CLAIMS, payload, "its claims")
            sender, rights = None if claims.sub in (None, "") else str(claims.sub), claims.tailrace
            info = bytes(rights.info) or None
            records.labels(None, sender, info)  # raises if a post could not carry them
        except Problem as problem:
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
        # An `iat` that is no time yet, such as one in milliseconds, must not put a token past revoking.
        iat = claims.iat
        issued = iat if isinstance(iat, (int, float)) and iat <= now + CLOCK_SLACK_SECONDS else 0
        subscribe, publish = _each(rights.subscribe), _each(rights.publish)
        return Grant(expires, sender, subscribe, publish, info, _each(rights.moderate), issued, signer)

    def still_trusts(self, grant: Grant) -> bool:
        if isinstance(grant.signer, bytes):
            return grant.signer in self._in_force.settings.secrets.token_secrets
        return self._keys is not None and self._keys.holds(grant.signer)

    def _payload(self, token: bytes) -> tuple[bytes, object]:
        """The claims and the key that signed them. An algorithm is tried only with keys of its own kind."""
        try:
            algorithm, key_id = _algorithm_and_key_id(token.partition(b".")[0])
            if algorithm == "HS256":
                return self._by_secret(token)
            if algorithm not in ("RS256", "ES256"):
                raise _bad("it must be signed with HS256, RS256 or ES256")
            keys = () if self._keys is None else self._keys.find(algorithm, key_id)
            for key in keys:
                with suppress(jwt.InvalidSignatureError):
                    return bytes(jwt.api_jws.decode(token, key, [algorithm])), key
        except (jwt.PyJWTError, RecursionError, ValueError):
            raise _bad("it is not a JWT") from None
        raise _bad("its signature is wrong" if keys else f"this edge has no {algorithm} key for it")

    def _by_secret(self, token: bytes) -> tuple[bytes, bytes]:
        signed, _, signature = token.rpartition(b".")
        _, claims = signed.split(b".")
        secrets = self._in_force.settings.secrets.token_secrets
        for secret in secrets:
            hasher = _keyed(secret).copy()
            hasher.update(signed)
            if hmac.compare_digest(signature.rstrip(b"="), urlsafe_b64encode(hasher.digest())[:-1]):
                return urlsafe_b64decode(claims + b"=="), secret
        raise _bad("its signature is wrong" if secrets else "this edge has no HS256 key for it")
