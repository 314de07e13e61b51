"""A file or a pipe as text, however it was saved."""

import codecs
import io
from typing import cast

from tailrace_shared.model.text import encoding_of

# The largest message, with each of its bytes written as a six-character escape, and room for its labels.
MOST_RECORD_CHARS = 100 * 2**20
TOO_LONG = f"it is longer than {MOST_RECORD_CHARS // 2**20} MiB"
# Decoding runs ahead of parsing, so a bad byte becomes a lone surrogate, and `utf8` names its line later.
codecs.register_error("tailrace.mark", lambda error: ("\udc80", cast(UnicodeDecodeError, error).end))


class BadInput(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line = line


def as_text(source: io.BufferedReader) -> io.TextIOWrapper:
    return io.TextIOWrapper(source, encoding_of(source.peek(3)), "tailrace.mark")


def utf8(text: str, line: int) -> bytes:
    """Encode text from `as_text` that starts on `line`, or raise if some of its bytes were bad."""
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        cause = "it is not UTF-8 text; unpack the file if it is compressed, or save it as UTF-8"
        raise BadInput(line + text.count("\n", 0, error.start), cause) from None
