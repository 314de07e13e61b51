"""PUT and DELETE /v1/history, from a backend, or from an edge for a client."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from tailrace_shared.config.rules import Rule
from tailrace_shared.config.settings import InForce
from tailrace_shared.connections.errors import Full
from tailrace_shared.http import bodies, codings, receipts
from tailrace_shared.http.author import HEADER, Author, check_edit, check_retraction
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import NO_STORE, Response, refusal
from tailrace_shared.http.routes import Route
from tailrace_shared.model import records
from tailrace_shared.model.digests import digest
from tailrace_shared.model.positions import Position
from tailrace_shared.streams.append.call import Append
from tailrace_shared.streams.append.posts import is_stored
from tailrace_shared.streams.format import require_format_2
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.moderation.moderator import Moderator
from tailrace_shared.streams.read.message import no_message
from tailrace_shared.telemetry import metrics
from tailrace_writer.admin.parameters import refuse_other_parameters
from tailrace_writer.posts.checks import Posts
from tailrace_writer.posts.filters import Question
from tailrace_writer.posts.rate_limit import count_retraction
from tailrace_writer.publish import single
from tailrace_writer.publish.routes import Storing, Target, Trace, is_edge, traced

from .authorship import require_editable, require_retractable


class Editing(Struct):
    in_force: InForce
    log: Log
    storing: Storing
    posts: Posts
    moderator: Moderator

    def admit_edit(self, request: Request[Target]) -> int:
        return self._admit(request, check_edit).most_bytes

    def admit_retraction(self, request: Request[Target]) -> int:
        self._admit(request, check_retraction)
        refuse_other_parameters(request, "channel", "id")
        return 0

    def _admit(self, request: Request[Target], check: Callable[[str, Rule, Author], None]) -> Target:
        """An edge has made the same check, but perhaps by an older config."""
        settings = self.in_force.settings
        if is_edge(request, settings.secrets):
            author, channel = Author.parse(request.headers.get(HEADER)), request.channel()
            check(channel, rule := settings.rules.of(channel), author)
            request.admitted = Target(channel, rule, rule.post_bytes, author)
        else:
            rule = settings.rules.for_backend(channel := request.channel())
            request.admitted = Target(channel, rule, settings.limits.message_bytes)
        return request.admitted

    async def edit(self, request: Request[Target], trace: Trace = None) -> Response:
        assert request.admitted is not None
        channel, author, target = request.admitted.channel, request.admitted.author, request.message_id()
        edit = self._prepare(request, request.admitted, target)
        if author is None:
            await self.moderator.rule_of(self.in_force.settings.rules, channel)
        elif (repeat := await self._repeat_of(edit)) is not None:
            return _answer(repeat, target)
        else:
            event = await require_editable(self.log, channel, edit.rule, author, target)
            question = Question.of(edit, author, event, request.idempotency_key(), str(target))
            if not await self.posts.screen(author, edit, question):
                return receipts.held(channel)
        await require_format_2(self.log, edit.channel)
        edit.record, edit.edits = records.as_edit(edit.record, target), True
        await self.storing.store((edit,), trace)
        if edit.problem is None and not edit.repeated:
            metrics.EDITS.add(1, "backend" if author is None else "author")
        return _answer(edit, target)

    def _prepare(self, request: Request[Target], admitted: Target, target: Position) -> Append:
        """The new body as a message, which is the form that the filter takes."""
        body = codings.decoded(request.headers.get(codings.HEADER, b""), request.body, admitted.most_bytes)
        content_type, limits = request.headers.get(b"content-type", b""), self.in_force.settings.limits
        kind, body = bodies.classify(content_type, body, limits)
        sender, key = admitted.author.sender if admitted.author else None, request.idempotency_key()
        edit = single.prepare(admitted.channel, admitted.rule, kind, body, None, sender, None, key)
        if edit.key:
            edit.content = digest(b"edit", bytes(target), edit.content)
        return edit

    async def _repeat_of(self, edit: Append) -> Append | None:
        """The first outcome under the edit's key, which holds even if the message or `edit_for` has gone.

        Redis is asked without the record, so no unchecked edit is stored if the key has just expired.
        """
        if not await is_stored(self.log, edit):
            return None
        await self.storing.store((repeat := replace(edit, record=b""),), None)
        return None if isinstance(repeat.problem, Full) else repeat

    async def retract(self, request: Request[Target]) -> Response:
        assert request.admitted is not None
        channel, author, target = request.admitted.channel, request.admitted.author, request.message_id()
        settings = self.in_force.settings
        if author is None:
            await self.moderator.rule_of(settings.rules, channel)
        else:
            await count_retraction(self.log, settings.limits, author)
            if not author.moderates:
                await require_retractable(self.log, channel, request.admitted.rule, author, target)
        if not await self.moderator.retract(channel.encode(), target):
            raise no_message(channel, target)
        metrics.RETRACTIONS.add(
            1, "backend" if author is None else "moderator" if author.moderates else "author"
        )
        return Response(204, b"", NO_STORE)


def _answer(edit: Append, target: Position) -> Response:
    if edit.problem is not None:
        return refusal(edit.problem)
    return receipts.edited(edit.channel.decode(), edit.id.decode(), target)


def edit_routes(editing: Editing) -> list[Route]:
    return [
        Route(b"PUT", b"/v1/history", traced(editing.edit), admit=editing.admit_edit),
        Route(b"DELETE", b"/v1/history", editing.retract, admit=editing.admit_retraction),
    ]
