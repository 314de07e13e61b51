"""Who may do what on an edge: the channel's rule, applied to the client's token."""

import time

from tailrace_shared.config.rules import Rule
from tailrace_shared.config.settings import InForce
from tailrace_shared.http.author import Author, check_edit, check_post, check_retraction
from tailrace_shared.http.proxies import Proxies
from tailrace_shared.http.request import Request
from tailrace_shared.model.problems import Problem, quoted
from tailrace_shared.model.signals import named

from .revocations import Revocations
from .tokens import Grant, Verifier, expired, withdrawn

# What a client has shown: a good token, a bad one (which matters only where one is needed), or none.
Credential = Grant | Problem | None


class Access:
    def __init__(
        self, in_force: InForce, verifier: Verifier, revocations: Revocations, proxies: Proxies
    ) -> None:
        self.revocations = revocations
        self._verifier = verifier
        self._in_force = in_force
        self._proxies = proxies

    def verify(self, token: bytes) -> Grant:
        return self.revocations.check(self._verifier.verify(token))

    def confirm(self, grant: Grant) -> None:
        """For work that has waited since its token was checked."""
        if not self._verifier.still_trusts(self.revocations.check(grant)):
            raise withdrawn()

    def credential(self, request: Request) -> Credential:
        token = request.bearer() if b"authorization" in request.headers else None
        if token is None and len(request.target) > len(request.path):
            token = (request.parameter("token") or "").strip().encode()
        try:
            return self.verify(token) if token else None
        except Problem as problem:
            return Problem(problem.code, problem.detail)  # a copy, since the traceback holds the token

    def to_subscribe(self, channel: str, credential: Credential) -> Rule:
        rule = self._in_force.settings.rules.of(channel)
        if rule.subscribe != "anyone" and not self._current(credential, channel).may_subscribe(channel):
            raise Problem("forbidden", f"the token does not allow subscribing to {quoted(channel)}")
        return rule

    def to_post(
        self, channel: str, event: str | None, credential: Credential, address: str
    ) -> tuple[Rule, Author]:
        rule = self._in_force.settings.rules.of(channel)
        author = self._poster(channel, rule, credential, address)
        check_post(channel, rule, event)
        if author.sender is None and rule.rate_limit is not None:
            self._proxies.counted(address)
        return rule, author

    def to_signal(
        self, channel: str, event: str | None, credential: Credential, address: str
    ) -> tuple[Rule, Author]:
        rule = self._in_force.settings.rules.of(channel)
        author = self._poster(channel, rule, credential, address)
        if rule.publish == "backend":
            raise Problem("forbidden", f"only a backend may send signals to {quoted(channel)}")
        if named(event) not in rule.signals:
            allowed = ", ".join(rule.signals) or "none"
            raise Problem("forbidden", f"the rule of {quoted(channel)} allows these signals: {allowed}")
        return rule, author

    def to_edit(self, channel: str, credential: Credential, address: str) -> tuple[Rule, Author]:
        """Whether the message is the client's own is for the writer to find, as it is for a retraction."""
        rule, grant = self._to_change(channel, credential)
        author = Author(address, grant.may_publish(channel), grant.sender, grant.info)
        check_edit(channel, rule, author)
        return rule, author

    def to_retract(self, channel: str, credential: Credential, address: str) -> tuple[Rule, Author]:
        rule, grant = self._to_change(channel, credential)
        author = Author(address, sender=grant.sender, moderates=grant.may_moderate(channel))
        check_retraction(channel, rule, author)
        return rule, author

    def _poster(self, channel: str, rule: Rule, credential: Credential, address: str) -> Author:
        if rule.publish == "backend" or (rule.publish == "anyone" and credential is None):
            author = Author(address)
        else:
            # Even where anyone may post, a bad token is refused: its user must not silently turn anonymous.
            grant = self._current(credential, channel)
            author = Author(address, grant.may_publish(channel), grant.sender, grant.info)
            if rule.publish == "token" and not author.granted:
                raise Problem("forbidden", f"the token does not allow posting to {quoted(channel)}")
        return author

    def _to_change(self, channel: str, credential: Credential) -> tuple[Rule, Grant]:
        """An outsider must not learn from the answer which messages a private channel holds."""
        rule, grant = self._in_force.settings.rules.of(channel), self._current(credential, channel)
        rights = grant.may_subscribe, grant.may_publish, grant.may_moderate
        if rule.subscribe != "anyone" and not any(may(channel) for may in rights):
            raise Problem("forbidden", f"the token does not cover {quoted(channel)}")
        return rule, grant

    def _current(self, credential: Credential, channel: str) -> Grant:
        if credential is None:
            raise Problem("unauthorized", f"the channel {quoted(channel)} needs a token")
        if isinstance(credential, Problem):
            raise Problem(credential.code, credential.detail)
        if credential.expires <= time.time():
            raise expired()
        return self.revocations.vouch_for(credential)
