"""Asking a rule's filter about a post."""

import hmac
import time
from base64 import b64decode, b64encode
from collections.abc import Sequence

import msgspec
import structlog
from msgspec import Raw, Struct

from tailrace_shared.config.limits import Limits
from tailrace_shared.config.rules import Rule
from tailrace_shared.config.secrets import KEY_BYTES
from tailrace_shared.http import bodies
from tailrace_shared.http.client import Answer, NoAnswer, Outgoing
from tailrace_shared.model import jsontext, records
from tailrace_shared.model.problems import Problem, SetupError

logger = structlog.get_logger()

DETAIL_CHARACTERS = 1000
_TRY_AGAIN = (408, 429)  # these speak of the filter's state, and not of the post


class _Replacement(Struct):
    data: Raw
    encoding: str | None = None


class _Reason(Struct):
    detail: str


_REPLACEMENT = msgspec.json.Decoder(_Replacement)


def signing_key(secret: bytes) -> bytes:
    """Standard Webhooks secrets are base64, after an optional `whsec_`. Other text is the key itself."""
    text = secret.removeprefix(b"whsec_")
    try:
        key = b64decode(text + b"=" * (-len(text) % 4), validate=True)
    except ValueError:
        if text != secret:
            raise SetupError("TAILRACE_HOOK_SECRET starts with whsec_, so the rest must be base64") from None
        return secret
    if text != secret and len(key) < KEY_BYTES:
        raise SetupError(
            f"the base64 after whsec_ in TAILRACE_HOOK_SECRET holds fewer than {KEY_BYTES} bytes; "
            "make some with `openssl rand -base64 32`"
        )
    return key


class Filters:
    def __init__(self, keys: Sequence[bytes], limits: Limits) -> None:
        self._keys = keys
        self._limits = limits
        self._filters: dict[str, Outgoing] = {}
        self._complained_at: dict[tuple[str, str], float] = {}

    async def judge(
        self, rule: Rule, identity: bytes, facts: dict[str, str | None], kind: bytes, body: bytes
    ) -> tuple[bytes, bytes]:
        """Return the kind and body to store, or raise why not. A retry has the same `identity`."""
        if rule.filter_url is None:
            return kind, body
        if rule.filter_url not in self._filters:
            self._filters[rule.filter_url] = Outgoing(rule.filter_url)
        question = jsontext.encode(facts)[:-1] + records.KINDS[kind].event_fields(body) + b"}"
        try:
            answer = await self._filters[rule.filter_url].send(
                "POST",
                None,
                self._headers(identity, question),
                question,
                seconds=rule.filter_timeout / 1000,
                most=6 * self._limits.message_bytes + 1024,  # JSON can spell one byte with six
            )
            return self._verdict(rule, answer) or (kind, body)
        except NoAnswer as error:
            self._complain("a filter gave no verdict", rule, str(error))
            if rule.filter_failure == "allow":
                return kind, body
            raise Problem("unavailable", "the filter is not available; try again") from None

    def _complain(self, what: str, rule: Rule, cause: str) -> None:
        if time.monotonic() - self._complained_at.get((what, rule.match), -float("inf")) > 10:
            self._complained_at[what, rule.match] = time.monotonic()
            logger.warning(what, rule=rule.match, cause=cause)

    def _headers(self, identity: bytes, question: bytes) -> dict[bytes, bytes]:
        name = b"msg_" + identity
        headers = {b"content-type": b"application/json", b"webhook-id": name}
        if self._keys:
            now = b"%d" % time.time()
            signed = b"%b.%b.%b" % (name, now, question)
            signatures = b" ".join(
                b"v1," + b64encode(hmac.digest(key, signed, "sha256")) for key in self._keys
            )
            headers |= {b"webhook-timestamp": now, b"webhook-signature": signatures}
        return headers

    def _verdict(self, rule: Rule, answer: Answer) -> tuple[bytes, bytes] | None:
        if answer.status == 204:
            return None
        if 400 <= answer.status < 500 and answer.status not in _TRY_AGAIN:
            try:
                detail = msgspec.json.decode(answer.body, type=_Reason).detail[:DETAIL_CHARACTERS]
            except (ValueError, RecursionError):
                detail = ""  # it may be an error page, which is not for the poster's eyes
            if not detail:  # a wrong URL or a login page in front of the filter looks like this
                what = f"a filter refused a post with status {answer.status} and no JSON detail"
                self._complain(what, rule, "check filter_url, or have the filter give a detail")
            raise Problem("rejected", detail or "the filter refused this post")
        if answer.status != 200:
            raise NoAnswer(f"status {answer.status}")
        try:
            replacement = jsontext.decode(_REPLACEMENT, jsontext.as_utf8(answer.body), "its answer")
            return bodies.from_value(bytes(replacement.data), replacement.encoding, self._limits)
        except Problem as problem:
            raise NoAnswer(problem.detail) from None
