"""An export's bytes as well-formed XML text, where the fault leaves no doubt of what was meant.

Disqus and WordPress write XML by joining strings, so real exports hold what no XML parser accepts.
"""

import codecs
import io
import re
from collections.abc import Iterator
from html import escape, unescape
from html.entities import html5

from tailrace.transfer.opening import HEAD_BYTES
from tailrace.transfer.text import BadInput
from tailrace_shared.model.problems import quoted
from tailrace_shared.model.text import encoding_of

_PIECE_CHARS = 64 * 1024
_LONGEST_MARK = 40
_DECLARATION = re.compile(r"<\?xml\s[^<>]*>")
_DECLARED = re.compile(rb"""<\?xml\s[^<>]*encoding=["']([\w.:-]{1,40})["']""")
_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_MARK = re.compile(
    r"<!\[CDATA\[|<!--|(?P<root><(?:rss|disqus)[\s>])"
    r"|&(?!(?:amp|lt|gt|quot|apos);)(?:#[0-9]{1,8};|#[xX][0-9a-fA-F]{1,8};|\w{1,32};)?"
    r"|(?P<tag><\w{1,8} dsq:id=)(?P<unquoted>[0-9]{1,20})"
)
_CLOSERS = {"<![CDATA[": re.compile(r"\]\]>"), "<!--": re.compile("-->")}


class Mender:
    def __init__(self, source: io.BufferedReader) -> None:
        self.replaced = 0  # control characters, and bytes that are not text
        self._text = io.TextIOWrapper(source, _encoding(source.peek(HEAD_BYTES)), "tailrace.mark")

    def pieces(self) -> Iterator[str]:
        """The text, with its line numbers unchanged."""
        text, sought = _from_declaration(self._read()), _MARK
        line, roots = 1, 0
        while text:
            more = self._read()
            end = len(text) - _LONGEST_MARK if more else len(text)  # the rest may be half a mark
            at, parts = 0, list[str]()
            while (found := sought.search(text, at)) and found.start() < end:
                if (roots := roots + (found.lastgroup == "root")) > 1:  # or it would pass for trailing text
                    line += text.count("\n", 0, found.start())
                    raise BadInput(line, "a second export starts here; import one at a time")
                parts += (text[at : found.start()], _mended(found))
                at, sought = found.end(), _CLOSERS.get(found[0], _MARK)
            end = max(at, end)
            yield "".join(parts) + text[at:end]
            line, text = line + text.count("\n", 0, end), text[end:] + more

    def _read(self) -> str:
        text, count = _ILLEGAL.subn(
            lambda bad: " " if bad[0] < " " else "\ufffd", self._text.read(_PIECE_CHARS)
        )
        self.replaced += count
        return text


def _encoding(head: bytes) -> str:
    marked, declared = encoding_of(head), _DECLARED.search(head[:HEAD_BYTES])
    if marked != "utf-8" or not declared:
        return marked
    name = declared[1].decode()
    try:
        "".encode(name)  # also refuses the codecs that are not for text
        name = codecs.lookup(name).name
    except (LookupError, UnicodeError):
        raise BadInput(1, f"the encoding {quoted(name)} is not known; save the file as UTF-8") from None
    # As browsers do: a declaration that could be read is not in UTF-16, and Latin-1 means Windows-1252.
    return "utf-8" if name.startswith("utf") else "cp1252" if name == "iso8859-1" else name


def _from_declaration(text: str) -> str:
    """Without the XML declaration, and the blank lines or PHP warnings before it."""
    found = _DECLARATION.search(text, 0, HEAD_BYTES)
    if not found or re.search("<(rss|disqus)", text[: found.start()]):
        return text
    return "\n" * text.count("\n", 0, found.end()) + text[found.end() :]


def _mended(found: re.Match[str]) -> str:
    if found.lastgroup == "unquoted":
        return f'{found["tag"]}"{found["unquoted"]}"'
    return _reference(found[0]) if found[0].startswith("&") else found[0]


def _reference(mark: str) -> str:
    """A bare ampersand, one of HTML's named characters, or a number that XML may forbid."""
    if not mark.startswith("&#") and mark[1:] not in html5:
        return escape(mark)
    return "".join(f"&#{ord(each)};" for each in _ILLEGAL.sub(" ", unescape(mark)))
