"""Asking a rule's filter about a post, in a request that is signed as a Standard Webhook."""

import secrets
from functools import cache

import msgspec
import structlog
from msgspec import Raw, Struct

from tailrace_shared.config.limits import Limits
from tailrace_shared.config.rules import Rule
from tailrace_shared.config.settings import Settings
from tailrace_shared.http import bodies
from tailrace_shared.http.author import Author
from tailrace_shared.http.client import Answer, NoAnswer, Outgoing
from tailrace_shared.http.signing import signed_headers
from tailrace_shared.model import jsontext, records
from tailrace_shared.model.digests import digest
from tailrace_shared.model.problems import Problem
from tailrace_shared.model.verbatim import without_content_type
from tailrace_shared.streams.append.call import Append
from tailrace_shared.telemetry import metrics

logger = structlog.get_logger()

DETAIL_CHARACTERS = 1000
_TRY_AGAIN = (408, 429)  # these statuses are about the filter's state, and not about the post
_client_for = cache(Outgoing)


class Question(Struct, omit_defaults=True):
    """What a filter is told beside the post's data."""

    channel: str
    sender: str | None
    address: str
    event: str | None
    key: str | None
    info: Raw | None
    target: str | None = None  # the message that an edit is of

    @classmethod
    def of(
        cls, post: Append, author: Author, event: str | None, key: str | None, target: str | None = None
    ) -> "Question":
        info = Raw(author.info) if author.info else None
        return cls(post.channel.decode(), author.sender, author.address, event, key, info, target)


class _Replacement(Struct):
    data: Raw
    encoding: str | None = None


class _Reason(Struct):
    detail: str


_REPLACEMENT = msgspec.json.Decoder(_Replacement)


async def judge(settings: Settings, post: Append, question: Question) -> bool:
    """Raise the filter's refusal, or put its replacement in the post's record. False if it holds the post."""
    if (rule := post.rule).filter_url is None:
        return True
    kind, body, labels, _ = records.unpack(post.record)
    text = jsontext.encode(question)[:-1] + records.KINDS[kind].event_fields(body) + b"}"
    headers = _headers(settings, post, text)
    most = 6 * settings.limits.message_bytes + 1024  # JSON can spell one byte with six
    try:
        client = _client_for(rule.filter_url)
        answer = await client.send("POST", None, headers, text, seconds=rule.filter_timeout / 1000, most=most)
        if answer.status == 202:
            metrics.HELD.add()
            return False
        if answer.status != 204:
            post.record = records.pack(
                *_replacement(rule, answer, settings.limits), without_content_type(labels)
            )
    except NoAnswer as error:
        logger.warning("a filter gave no verdict", rule=rule.match, cause=str(error), every=10)
        if rule.filter_failure != "allow":
            raise Problem("unavailable", "the filter is not available; try again") from None
    return True


def _headers(settings: Settings, post: Append, text: bytes) -> dict[bytes, bytes]:
    """A retry gets the same ID on any writer. The ID covers the content, as a refused key may be reused."""
    name = digest(post.key, post.content) if post.key else secrets.token_urlsafe(15).encode()
    return signed_headers(settings.secrets.hook_keys, name, text)


def _replacement(rule: Rule, answer: Answer, limits: Limits) -> tuple[bytes, bytes]:
    """The kind and body that the filter gives in the post's place. Raises for any other answer."""
    if 400 <= answer.status < 500 and answer.status not in _TRY_AGAIN:
        try:
            detail = msgspec.json.decode(answer.body, type=_Reason).detail[:DETAIL_CHARACTERS]
        except (ValueError, RecursionError):
            detail = ""  # the body may be an error page, which the author must not see
        if not detail:  # a wrong URL or a login page in front of the filter looks like this
            what = f"a filter refused a post with status {answer.status} and no JSON detail"
            cause = "check filter_url, or have the filter give a detail"
            logger.warning(what, rule=rule.match, cause=cause, every=10)
        raise Problem("rejected", detail or "the filter refused this post")
    if answer.status != 200:
        raise NoAnswer(f"status {answer.status}")
    try:
        replacement = jsontext.decode(_REPLACEMENT, jsontext.as_utf8(answer.body), "its answer")
        return bodies.from_value(bytes(replacement.data), replacement.encoding, limits)
    except Problem as problem:
        raise NoAnswer(problem.detail) from None
