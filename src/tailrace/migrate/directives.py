"""An nginx config as one tree of directives, with each `include` replaced by what it names."""

import glob
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import crossplane
from crossplane.analyzer import analyze
from crossplane.errors import NgxParserBaseException
from msgspec import Struct

from tailrace_shared.model.problems import SetupError
from tailrace_shared.model.text import decode

MOST_FILE_BYTES = 16 * 1024 * 1024
MOST_FILES = 10_000
MOST_DEPTH = 32  # of blocks and includes together
_TABLES = ("map", "geo", "types", "split_clients", "charset_map", "match")  # their lines are not directives
_ESCAPES = {"t": "\t", "r": "\r", "n": "\n"}
_END = "end-of-file"  # crossplane drops an unfinished last directive in silence, and then this goes too


class Directive(Struct, frozen=True, eq=False):
    name: str
    args: tuple[str, ...]
    file: str
    line: int
    block: tuple["Directive", ...] = ()

    @property
    def value(self) -> str:
        return self.args[0] if self.args else ""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def title(self) -> str:
        """Other directives' arguments are not shown, since they may be secrets."""
        shown = self.name in ("location", "listen", "include", "upstream", "server_name", "allow", "deny")
        return " ".join([self.name, *self.args]) if shown else self.name

    def all(self, *names: str) -> list["Directive"]:
        return [each for each in self.block if each.name in names]

    def walk(self) -> Iterator["Directive"]:
        for each in self.block:
            yield each
            yield from each.walk()


def read_directives(path: Path) -> Directive:
    """The whole file as one block. An `include` stays in the tree only if it named no file."""
    return Directive("", (), str(path), 1, tuple(_Reader(path.parent).file(path, 0)))


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_FILE_BYTES + 1)
        if len(data) > MOST_FILE_BYTES:
            raise SetupError(f"{path} is over 16 MiB")
        return decode(data)
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise SetupError(f"{path}: byte {error.start} is not UTF-8; save the file as UTF-8") from None


class _Reader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder  # nginx reads every relative include from the first file's folder
        self._files = 0

    def file(self, path: Path, depth: int) -> Iterator[Directive]:
        self._files += 1
        if self._files > MOST_FILES:
            raise SetupError(f"{path}: the config includes more than {MOST_FILES} files")
        return self._block(_parse(read_text(path), str(path)), str(path), depth)

    def _block(self, statements: list[dict[str, Any]], file: str, depth: int) -> Iterator[Directive]:
        for statement in statements:
            name, line = statement["directive"], statement["line"]
            if depth > MOST_DEPTH:
                raise SetupError(f"{file}:{line}: over {MOST_DEPTH} blocks deep; does a file include itself?")
            _check(statement, file)
            args = tuple(map(_unescaped, statement["args"]))
            if name == "include" and (paths := self._included(args[0])):
                for path in paths:
                    yield from self.file(path, depth + 1)
            else:
                inner = [] if name in _TABLES else statement.get("block", [])
                yield Directive(name, args, file, line, tuple(self._block(inner, file, depth + 1)))

    def _included(self, pattern: str) -> list[Path]:
        return [self._folder / name for name in sorted(glob.glob(pattern, root_dir=self._folder))]


def _parse(text: str, file: str) -> list[dict[str, Any]]:
    if "\0" in text:
        raise SetupError(f"{file} holds a zero byte, so it is not an nginx config")
    # crossplane takes only a file's name, and reads the file as plain UTF-8.
    with NamedTemporaryFile("w", encoding="utf-8") as copy:
        copy.write(text.replace("\n\ufeff", "\n") + f"\n{_END};\n")
        copy.flush()
        payload = crossplane.parse(copy.name, single=True, check_ctx=False, check_args=False)
        last = len(text.rstrip().split("\n"))
        for error in payload["errors"]:
            cause = error["error"].partition(f" in {copy.name}")[0] if error["line"] else "unexpected end"
            raise SetupError(f"{file}:{min(error['line'] or last, last)}: {cause}")
        tokens = [(quoted or token, line) for token, line, quoted in crossplane.lex(copy.name)]
    # crossplane would take the brace for a semicolon, and put what follows into the wrong block.
    for (before, line), (token, _) in pairwise([each for each in tokens if str(each[0])[:1] != "#"]):
        if token == "}" and before not in (";", "{", "}"):
            raise SetupError(f'{file}:{line}: a ";" is missing before "}}"')
    statements: list[dict[str, Any]] = payload["config"][0]["parsed"]
    if not statements or statements.pop()["directive"] != _END:
        raise SetupError(f'{file}:{last}: unexpected end of file; a ";" or a closing quote is missing')
    return statements


def _check(statement: dict[str, Any], file: str) -> None:
    """A forgotten semicolon hides the next directive among the arguments."""
    try:
        analyze(file, statement, "{" if "block" in statement else ";", check_ctx=False)
    except NgxParserBaseException as error:
        raise SetupError(f"{file}:{statement['line']}: {error.strerror}") from None


def _unescaped(argument: str) -> str:
    return re.sub(r"""\\(["'\\trn])""", lambda found: _ESCAPES.get(found[1], found[1]), argument)
