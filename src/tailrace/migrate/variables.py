"""Text with nginx's variables in it, as a template of ours."""

import re
from collections.abc import Mapping

from .directives import Directive
from .paths import Paths
from .report import NotCarried, Report
from .scope import Scope

MOST_TEMPLATE_CHARACTERS = 64 * 1024
_VARIABLE = re.compile(r"\$(?:([1-9])|\{(\w+)\}|(\w+))", re.ASCII)
_BUILT_IN = {
    "uri": "{uri}",
    "document_uri": "{uri}",
    "request_uri": "{request_uri}",
    "args": "{query}",
    "query_string": "{query}",
    "host": "{host}",
    "request_method": "{method}",
    "remote_addr": "{remote_addr}",
    "content_type": "{header.content-type}",
}


def literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def as_pattern(template: str, variable: str = "*") -> str:
    """The template's text, with `variable` in place of each variable."""
    return re.sub(
        r"\{\{|\}\}|\{[^{}]+\}", lambda found: found[0][0] if len(found[0]) == 2 else variable, template
    )


def is_constant(template: str) -> bool:
    return as_pattern(template) == as_pattern(template, "")


class Variables:
    """Their values at one location, once its `set` directives have run."""

    def __init__(self, report: Report, values: Mapping[str, str | None]) -> None:
        self._report = report
        self._values = dict(values)  # None if it cannot be told here
        self._sources: dict[str, list[Directive]] = {}

    @classmethod
    def at(cls, scope: Scope, paths: Paths, report: Report) -> "Variables":
        variables = cls(report, {})
        if (name := scope.nearest("server_name")) and not name[0].value.startswith("~"):
            variables._values["server_name"] = literal(name[0].value.removeprefix("."))
        own = scope.location.block if scope.location.name == "location" else ()
        script = list(scope.script())
        variables.run([each for each in script if each not in own])
        variables._values |= dict.fromkeys("123456789", "")
        variables._values |= {name: f"{{path.{group}}}" for name, group in paths.captures().items()}
        variables.run([each for each in script if each in own])
        return variables

    def changed(self, values: Mapping[str, str | None]) -> "Variables":
        variables = Variables(self._report, self._values | dict(values))
        variables._sources = dict(self._sources)
        return variables

    def run(self, script: list[Directive]) -> None:
        for directive in script:
            if directive.name == "set":
                name = directive.value.removeprefix("$").lower()
                try:
                    self._values[name] = self.template(directive, directive.args[1])
                except NotCarried:
                    self._values[name] = None
                self._sources.setdefault(name, []).append(directive)
            elif directive.name == "if":
                self._values |= {each.value.removeprefix("$").lower(): None for each in directive.all("set")}
                if any("~" in each for each in directive.args[1:2]):  # its match replaces the location's
                    self._values |= dict.fromkeys("123456789")
            elif directive.name == "break":
                return

    def is_set(self, name: str) -> bool:
        return name in self._values

    def template(self, directive: Directive, text: str) -> str:
        template, at = "", 0
        text = re.sub(r"\$is_args\$(args|query_string)\b", "?$args", text)
        for found in _VARIABLE.finditer(text):
            name = (found[1] or found[2] or found[3]).lower()
            if (value := self._value(name)) is None:
                raise NotCarried(directive, f"${name} has no equivalent; the front can pass it in a header")
            self._report.carry(*self._sources.get(name, ()))
            template, at = template + literal(text[at : found.start()]) + value, found.end()
            if len(template) > MOST_TEMPLATE_CHARACTERS:
                raise NotCarried(directive, "its value is over 64 KiB long")
        return template + literal(text[at:])

    def constant(self, directive: Directive) -> str:
        if not is_constant(template := self.template(directive, directive.value)):
            raise NotCarried(directive, "its value must be the same for every request")
        return as_pattern(template)

    def _value(self, name: str) -> str | None:
        if name in self._values:
            return self._values[name]
        source, _, rest = name.partition("_")
        if source == "arg" and "args" in self._values:  # `set $args` replaces the query
            return None
        if rest and source in ("arg", "cookie"):
            return f"{{{source}.{rest}}}"
        if rest and source == "http":
            return f"{{header.{rest.replace('_', '-')}}}"
        return _BUILT_IN.get(name)
