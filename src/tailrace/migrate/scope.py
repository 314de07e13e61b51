"""The directives that apply in one block: its own, and those that it inherits."""

from collections.abc import Iterator

from msgspec import Struct

from .directives import Directive


class Scope(Struct, frozen=True):
    blocks: tuple[Directive, ...]  # from the outermost: http, server, locations, and perhaps an `if`

    def inside(self, block: Directive) -> "Scope":
        return Scope((*self.blocks, block))

    @property
    def location(self) -> Directive:
        """The innermost, or the server where it answers without one."""
        return next(block for block in reversed(self.blocks) if block.name != "if")

    def nearest(self, *names: str) -> list[Directive]:
        """Those of the innermost block that has any, which is how nginx inherits a list."""
        return next(filter(None, (block.all(*names) for block in reversed(self.blocks))), [])

    def get(self, *names: str) -> Directive | None:
        return found[-1] if (found := self.nearest(*names)) else None

    def every(self, *names: str) -> list[Directive]:
        return [each for block in self.blocks for each in block.all(*names)]

    def script(self) -> Iterator[Directive]:
        """What nginx runs in order for a request: `set`, `if`, `return` and `rewrite` are not inherited."""
        for block in self.blocks:
            if block.name != "location" or block is self.location:
                yield from block.all("set", "if", "return", "rewrite", "break")
