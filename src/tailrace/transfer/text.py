"""A file or a pipe as text, however it was saved."""

import io

from tailrace_shared.model.text import encoding_of

# The largest message, with each of its bytes written as a six-character escape, and room for its labels.
MOST_RECORD_CHARS = 100 * 2**20
TOO_LONG = f"it is longer than {MOST_RECORD_CHARS // 2**20} MiB"


class BadInput(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line = line


def as_text(source: io.BufferedReader) -> io.TextIOWrapper:
    """Bytes that are not UTF-8 pass as surrogates, so that `utf8` can name their line."""
    encoding = encoding_of(source.peek(3))
    return io.TextIOWrapper(source, encoding, "surrogatepass" if encoding == "utf-16" else "surrogateescape")


def utf8(text: str, line: int) -> bytes:
    """`line` is where `text` starts."""
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise not_utf8(line + text.count("\n", 0, error.start)) from None


def not_utf8(line: int) -> BadInput:
    return BadInput(line, "it is not UTF-8 text; unpack the file if it is compressed, or save it as UTF-8")
