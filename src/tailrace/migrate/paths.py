"""A server's locations in one list, in which the first match is the location that nginx would choose."""

import re

from msgspec import Struct
from msgspec.structs import replace

from .directives import Directive
from .regexes import literal_start, translated
from .scope import Scope


class Paths(Struct, frozen=True):
    """A set of paths. Each begins with `start`, and with none of `but`."""

    start: str
    exact: bool = False
    regexes: tuple[str, ...] = ()  # all must match, and the last gives $1
    but: tuple[str, ...] = ()
    usual_start: str = ""  # of an expression that is not anchored, such as "/sub/(.*)"

    @property
    def regex(self) -> str:
        if len(self.regexes) == 1 and not self.but and self._is_implied():
            return self.regexes[0]
        but = "".join(f"(?!{re.escape(each)})" for each in self.but)
        if not self.regexes:
            return f"^{but}{re.escape(self.start)}" + r"\Z" * self.exact
        outer = "".join(f"(?=(?s:.*?)(?:{each}))" for each in self.regexes[:-1])
        return f"^{but}(?={re.escape(self.start)}){outer}(?s:.*?)(?:{self.regexes[-1]})"

    def _is_implied(self) -> bool:
        regex = self.regexes[0]
        return self.start in ("", "/") or (regex[:1] == "^" and literal_start(regex).startswith(self.start))

    def key(self) -> dict[str, object]:
        if self.regexes or self.but or re.search(r"[{}*]", self.start) or not self.start.startswith("/"):
            return {"path_regex": self.regex}
        return {"path": self.start if self.exact else self.start + "*"}

    def search(self, path: str) -> re.Match[str] | None:
        return re.search(self.regex, path, re.ASCII)

    def captures(self) -> dict[str, str]:
        """nginx's names for the groups, and ours."""
        groups = re.compile(self.regex)
        own = re.compile(self.regexes[-1]).groups if self.regexes else 0
        numbered = {str(number): str(groups.groups - own + number) for number in range(1, own + 1)}
        return numbered | {name.lower(): name for name in groups.groupindex}

    def may_overlap(self, other: "Paths") -> bool:
        if self.exact or other.exact:
            return bool(other.search(self.start) if self.exact else self.search(other.start))
        if other.start.startswith(self.but) or self.start.startswith(other.but):
            return False
        return self.start.startswith(other.start) or other.start.startswith(self.start)

    def usual(self) -> "Paths":
        """Without the paths that match only because an expression is not anchored, or ignores case."""
        return replace(self, start=self.usual_start) if self.usual_start.startswith(self.start) else self


class Choice(Struct, frozen=True):
    paths: Paths
    scope: Scope
    fault: str = ""  # why `paths` is wider than the location


def choices(server: Scope) -> list[Choice]:
    """The last is the server itself, which takes what no location does."""
    decisive, prefixes = _level(server, Paths("/"))
    return [*decisive, *prefixes, Choice(Paths("/"), server)]


def regex_paths(pcre: str, ignore_case: bool, within: Paths) -> Paths:
    """Raises ValueError."""
    usual = "/" + literal_start(pcre).removeprefix("/")
    paths = replace(_around(pcre, ignore_case, within), usual_start=usual)
    paths = replace(paths, regexes=(*within.regexes, translated(pcre, ignore_case)))
    try:
        re.compile(paths.regex)
    except re.error as error:
        raise ValueError(f"its expression cannot be joined with the outer location's: {error}") from None
    return paths


def _around(pcre: str, ignore_case: bool, within: Paths) -> Paths:
    start = literal_start(pcre, ignore_case) if pcre.startswith("^") else ""
    return replace(within, start=start) if start.startswith(within.start) else within


def modifier_and_name(location: Directive) -> tuple[str, str]:
    if len(location.args) == 2:
        return location.args[0], location.args[1]
    modifier = next((each for each in ("=", "~*", "~", "@") if location.value.startswith(each)), "")
    return modifier, location.value.removeprefix(modifier)


def _level(scope: Scope, within: Paths) -> tuple[list[Choice], list[Choice]]:
    """The choices that end nginx's search, and the prefixes, which an outer expression still overrides.

    nginx takes an exact match. Otherwise it searches inside the longest prefix, and then tries this level's
    expressions, unless that prefix has ^~.
    """
    locations = [(*modifier_and_name(each), scope.inside(each)) for each in scope.blocks[-1].all("location")]
    if within.regexes:  # inside an expression nginx looks only for expressions
        locations = [each for each in locations if each[0] in ("~", "~*")]
    decisive = [
        Choice(Paths(name, exact=True), inner) for modifier, name, inner in locations if modifier == "="
    ]
    fallbacks: list[Choice] = []
    prefixes = sorted([each for each in locations if each[0] in ("", "^~")], key=lambda each: -len(each[1]))
    plain = [name for modifier, name, _ in prefixes if not modifier]
    shielded = tuple(name for modifier, name, _ in prefixes if modifier)
    for modifier, name, inner in prefixes:
        # A longer prefix may come later in the list, and yet takes its paths away from this one.
        outer = tuple(each for each in within.but if each.startswith(name))
        longer = [each for _, each, _ in prefixes if each != name and each.startswith(name)]
        but = (*longer, *outer)
        nested, nested_prefixes = _level(inner, Paths(name, but=but))
        decisive += [each for each in nested if not each.paths.start.startswith(but)]
        fallbacks += [each for each in nested_prefixes if not each.paths.start.startswith(but)]
        later = [each for each in longer if each in plain] if modifier else []
        fallbacks.append(Choice(Paths(name, but=(*later, *outer)), inner))
    expressions = [
        choice
        for modifier, name, inner in locations
        if modifier in ("~", "~*")
        for choice in _expression(name, modifier == "~*", inner, within)
    ]
    if scope.blocks[-1].name != "location":
        first = [each for each in fallbacks if _is_shielded(each, scope)]
        return [*decisive, *first, *expressions], [each for each in fallbacks if each not in first]
    # A nested ^~ shields only from its own level's expressions, so it cannot simply go before them.
    return [*decisive, *_outside(expressions, shielded, plain)], fallbacks


def _is_shielded(choice: Choice, server: Scope) -> bool:
    return modifier_and_name(choice.scope.blocks[len(server.blocks)])[0] == "^~"


def _outside(expressions: list[Choice], shielded: tuple[str, ...], plain: list[str]) -> list[Choice]:
    """The expressions, for the paths whose longest prefix has no ^~."""
    found = []
    for start in ["", *[name for name in plain if name.startswith(shielded)]]:
        but = [each for each in shielded if each.startswith(start)]
        for choice in expressions:
            paths = choice.paths
            if paths.may_overlap(Paths(start)):
                paths = replace(paths, start=max(paths.start, start, key=len), but=(*paths.but, *but))
                found.append(replace(choice, paths=paths))
    return found


def _expression(pcre: str, ignore_case: bool, scope: Scope, within: Paths) -> list[Choice]:
    try:
        paths = regex_paths(pcre, ignore_case, within)
    except ValueError as error:
        return [Choice(_around(pcre, ignore_case, within), scope, str(error))]
    return [*_level(scope, paths)[0], Choice(paths, scope)]
