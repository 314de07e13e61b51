"""One of our locations while it is being written, and the ways in which a directive becomes a key."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from msgspec import Struct, field

from tailrace_shared.config.locations.location import Location
from tailrace_shared.model.problems import Problem

from . import amounts
from .directives import Directive
from .paths import Choice
from .report import NotCarried, Report
from .scope import Scope
from .variables import Variables, literal


class Retention(Struct, frozen=True):
    messages: int | None  # None is all, and 0 is storing off
    ms: int


class Draft(Struct):
    kind: type[Location]
    scope: Scope
    variables: Variables
    server: list[Choice]  # where its subrequests go
    upstreams: Mapping[str, Directive]
    report: Report
    keys: dict[str, Any] = field(default_factory=dict)
    retention: Retention = Retention(0, 0)
    body_bytes: int = 0  # the most that nginx let it publish

    @property
    def publishes(self) -> bool:
        return self.keys["role"] in ("publisher", "pubsub")

    def take(self, *names: str) -> Directive | None:
        """The one that applies. Those that it overrides have then had their effect too."""
        self.report.carry(*self.scope.every(*names))
        return self.scope.get(*names)

    def put(self, key: str, directive: Directive, value: object) -> None:
        """Set the key, if the config's own reader takes the value."""
        try:
            self.kind.READERS[key](value)
        except (ValueError, Problem) as error:
            raise NotCarried(directive, str(error)) from None
        self.keys[key] = value

    @contextmanager
    def dispensable(self) -> Iterator[None]:
        """For directives without which nobody new is let in."""
        try:
            yield
        except NotCarried as error:
            self.report.drop(error.directive, error.reason)

    def copy(self, keys: Mapping[str, "Key"]) -> None:
        for name, key in keys.items():
            if directive := self.take(*key.directives):
                try:
                    if not key.several and len(directive.args) != 1:
                        raise NotCarried(directive, 'it takes one value; is a ";" missing?')
                    if (value := key.read(self, directive)) is not None:
                        self.put(name, directive, value)
                except NotCarried as error:
                    if key.guards or len(directive.args) > 1:  # further arguments may be a hidden directive
                        raise
                    self.report.drop(error.directive, error.reason)

    def channels(self, directive: Directive, separator: str) -> str | list[str]:
        """A separator in the config's own text divides the templates here and now."""
        templates = [self.variables.template(directive, each) for each in directive.args]
        if separator:
            templates = [part for each in templates for part in _split(each, literal(separator))]
        templates = [each for each in templates if each]
        if not templates:
            raise NotCarried(directive, "it is always empty")
        return templates[0] if len(templates) == 1 else templates


class Key(Struct, frozen=True):
    directives: tuple[str, ...]
    read: Callable[[Draft, Directive], object]  # None leaves the key out
    guards: bool = False  # the location must not be served without it
    several: bool = False


def _split(template: str, separator: str) -> list[str]:
    parts = [""]
    for piece in template.split(separator):
        unclosed = parts[-1].replace("{{", "").count("{") > parts[-1].replace("}}", "").count("}")
        parts[-1:] = [parts[-1] + separator + piece] if unclosed else [parts[-1], piece]
    return parts


def text(draft: Draft, directive: Directive) -> str:
    return directive.value


def template(draft: Draft, directive: Directive) -> str | None:
    return draft.variables.template(directive, directive.value) or None


def switch(draft: Draft, directive: Directive) -> bool:
    return amounts.switch(directive, directive.value)


def count(draft: Draft, directive: Directive) -> int | None:
    return amounts.count(directive, directive.value) or None


def time(draft: Draft, directive: Directive) -> str | None:
    ms = amounts.milliseconds(directive, directive.value)
    return amounts.spelled_time(ms) if ms else None
