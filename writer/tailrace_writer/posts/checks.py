"""A client's post, which an edge sends to /v1/publish: the checks that it passes before it is stored."""

from msgspec import Struct

from tailrace_shared.config.settings import InForce
from tailrace_shared.http.author import HEADER, Author, check_post
from tailrace_shared.http.request import Request
from tailrace_shared.model.digests import digest
from tailrace_shared.model.problems import Problem, quoted
from tailrace_shared.streams.append.appender import Appender
from tailrace_shared.streams.append.call import Append
from tailrace_shared.streams.append.posts import needs_judging
from tailrace_shared.streams.log import Log
from tailrace_writer.publish.routes import Target

from .filters import Question, judge
from .rate_limit import rate_limited


class Posts(Struct):
    in_force: InForce
    log: Log
    appender: Appender

    def admit(self, request: Request) -> Target:
        """The edge has made the same checks, but perhaps by an older config."""
        author, channel = Author.parse(request.headers.get(HEADER)), request.channel()
        rule = self.in_force.settings.rules.of(channel)
        check_post(channel, rule, request.parameter("event"))
        if rule.publish == "token" and not author.granted:
            raise Problem("forbidden", f"posting to {quoted(channel)} needs a token")
        return Target(channel, rule, rule.post_bytes, author)

    async def accept(self, request: Request, author: Author, append: Append) -> bool:
        question = Question.of(append, author, request.parameter("event"), request.idempotency_key())
        return await self.screen(author, append, question)

    async def screen(self, author: Author, append: Append, question: Question) -> bool:
        """Apply the rate limit and then the filter, which may replace the body, to a post or an edit.

        Returns False if the filter holds it, and raises a refusal.
        """
        rule = append.rule
        append.from_client, append.sender = True, (author.sender or "").encode()
        if append.key and author.sender is None:
            append.key = digest(b"anonymous", append.key)  # or a client could use up a backend's keys
        # A post that is sent again because its answer was lost has passed these checks already.
        if (rule.rate_limit or rule.filter_url) and await needs_judging(self.log, append):
            await self.appender.require_room(append)
            async with rate_limited(self.log, rule, author):
                return await judge(self.in_force.settings, append, question)
        return True
