"""What became of each directive, and the lines that tell the operator."""

from collections.abc import Iterator

from .directives import Directive
from .kinds import why_not_carried


class NotCarried(Exception):
    """A directive that has no equivalent. Whoever catches this decides what else is lost."""

    def __init__(self, directive: Directive, reason: str) -> None:
        self.directive, self.reason = directive, reason


class Report:
    def __init__(self) -> None:
        self.left_out: list[Directive] = []  # locations that would be less guarded here than in nginx
        self._carried: set[Directive] = set()
        self._remarks: dict[Directive, dict[str, None]] = {}

    def carry(self, *directives: Directive | None) -> None:
        self._carried.update(filter(None, directives))

    def remark(self, directive: Directive, text: str) -> None:
        self._remarks.setdefault(directive, {})[text] = None

    def drop(self, directive: Directive, reason: str) -> None:
        self.remark(directive, f"not carried: {reason}")

    def leave_out(self, location: Directive, causes: list[NotCarried]) -> None:
        for cause in causes:
            self.drop(cause.directive, cause.reason)
        names = ", ".join(f"{each.directive.name} at {each.directive.place}" for each in causes[:5])
        self.remark(location, f"LEFT OUT because of {names}")
        self.left_out.append(location)

    def lines(self, block: Directive) -> Iterator[str]:
        """In the order of the config. A block that is of no use as a whole takes one line."""
        for text in self._remarks.get(block, ()):
            yield f"{block.place}: {block.title or 'the file'}: {text}"
        for each in block.block:
            if any(part in self._carried or part in self._remarks for part in (each, *each.walk())):
                yield from self.lines(each)
                continue
            inner = ", ".join(
                f"{part.name} ({f'line {part.line}' if part.file == each.file else part.place})"
                for part in each.walk()
            )
            reason = "its location is not carried" if block in self.left_out else why_not_carried(each)
            yield f"{each.place}: {each.title}: not carried: {reason}" + (inner and f"; with it go {inner}")
