"""A client's post, which an edge sends to /v1/publish: the rate limit, then the filter, then the log."""

import secrets

from msgspec import Struct

from tailrace_shared.config.settings import InForce
from tailrace_shared.http.author import HEADER, Author, check_post
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Response
from tailrace_shared.model import records
from tailrace_shared.model.digests import digest
from tailrace_shared.model.problems import Problem, quoted
from tailrace_shared.streams.append.appender import Appender
from tailrace_shared.streams.append.call import Append
from tailrace_shared.streams.append.posts import is_stored
from tailrace_shared.streams.log import Log
from tailrace_writer.publish.routes import Target
from tailrace_writer.publish.store import Store, Trace, answer, awaited, prepare

from .filters import Question, judge
from .rate_limit import rate_limited


class Posts(Struct):
    in_force: InForce
    log: Log
    appender: Appender
    store: Store

    def admit(self, request: Request) -> Target:
        """The edge has made the same checks, but perhaps by an older config."""
        author, channel = Author.parse(request.headers.get(HEADER)), request.channel()
        rule = self.in_force.settings.rules.of(channel)
        check_post(channel, rule, request.parameter("event"))
        if rule.publish == "token" and not author.granted:
            raise Problem("forbidden", f"posting to {quoted(channel)} needs a token")
        return Target(channel, rule, rule.post_bytes, author)

    async def accept(
        self, target: Target, kind: bytes, body: bytes, event: str | None, key: str | None, trace: Trace
    ) -> Response:
        channel, rule, author = target.channel, target.rule, target.author
        assert author is not None
        append = prepare(channel, rule, kind, body, event, author.sender, author.info, key)
        append.from_client = True
        if append.key and author.sender is None:
            append.key = digest(b"anonymous", append.key)  # or a client could use up a backend's keys
        # A post that is sent again because its answer was lost has passed these checks already.
        if (rule.rate_limit or rule.filter_url) and not await is_stored(self.log, append):
            await self.appender.require_room(append)
            question = Question(channel, author.sender, author.address, event, key)
            async with rate_limited(self.log, rule, author):
                kind, body = await judge(
                    self.in_force.settings, rule, _identity(append), question, kind, body
                )
            append.record = records.pack(kind, body, *records.unpack(append.record)[2:])
        return await awaited(self.store.submit((append,), lambda: answer(append), trace))


def _identity(append: Append) -> bytes:
    """The same for a retry, on any writer. It covers the content, as a refused post's key may be reused."""
    return digest(append.key, append.content) if append.key else secrets.token_urlsafe(15).encode()
