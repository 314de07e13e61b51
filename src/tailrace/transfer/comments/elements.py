"""The wanted elements of an XML file of any size, one at a time. It expands no entity and fetches nothing."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler
from xml.sax.xmlreader import AttributesImpl

from defusedxml import DefusedXmlException
from defusedxml.expatreader import DefusedExpatParser

from tailrace.transfer.text import BadInput
from tailrace_shared.model.problems import quoted

FIELD_CHARS = 128 * 1024 + 1  # more of a field is not kept; WordPress allows a comment 64 KiB
MOST_DEPTH = 100
MOST_NAMES, MOST_NAME_CHARS = 10_000, 255  # the parser keeps every name that it has seen
MOST_MARKUP_CHARS = 2**20  # of one tag or XML comment, which the parser holds whole
NOT_AN_EXPORT = "not a Disqus or WordPress export"


@dataclass
class Element:
    path: str
    number: int  # counts the wanted elements, in the order that they open
    within: int  # the number of the wanted element around it, or 0
    fields: dict[str, str] = field(default_factory=dict)

    def __getitem__(self, name: str) -> str:
        return self.fields.get(name, "").strip()


class Elements(ContentHandler):
    """`wanted` gives the fields to keep of each path, such as `author/name` or `thread@id` of `/disqus/post`.

    Names are taken without their prefixes, since exports use prefixes that they never declare.
    """

    def __init__(self, wanted: Mapping[str, Collection[str]]) -> None:
        self.names: set[str] = set()  # of all elements and attributes so far, with their prefixes
        self._wanted = wanted
        self._parser = DefusedExpatParser(forbid_dtd=True)
        self._parser.setContentHandler(self)
        self._paths = [""]
        self._open: list[Element] = []
        self._whole: list[Element] = []
        self._count = self._quiet = 0
        self._ended = False
        self._field: tuple[str, int] | None = None  # the name and depth of the field being read
        self._text: list[str] = []
        self._room = 0

    def read(self, pieces: Iterable[str]) -> Iterator[Element]:
        for piece in pieces:
            if not self._ended:  # what follows the root is a plugin's or a server's, and is only drained
                self._feed(piece)
            yield from self._whole
            self._whole.clear()
        cut_short = self._fault("the file is cut short: it stops here, before the export's end")
        with suppress(SAXParseException):
            self._parser.close()  # which may still find the last tags
        if not self._ended:
            raise cut_short
        yield from self._whole

    def _feed(self, piece: str) -> None:
        if self._quiet > MOST_MARKUP_CHARS:
            raise self._fault("a tag or an XML comment here is longer than 1 MiB")
        self._quiet += len(piece)
        try:
            self._parser.feed(piece)
        except DefusedXmlException:
            raise self._fault(f"it has a DOCTYPE, so this is {NOT_AN_EXPORT}; it may be a web page") from None
        except SAXParseException as error:
            if not self._ended:
                where = f"at column {(error.getColumnNumber() or 0) + 1}"
                raise self._fault(f"the XML is broken {where}: {error.getMessage()}") from None

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        self._quiet = 0
        self._check(name, *attrs.getNames())
        self._paths.append(path := f"{self._paths[-1]}/{name.rpartition(':')[2]}")
        if len(self._paths) == 2 and not any(each.startswith(f"{path}/") for each in self._wanted):
            raise self._fault(f"it starts with {quoted(name)}, so this is {NOT_AN_EXPORT}")
        if self._field:
            return self.characters(f"<{name}>")  # HTML that should have been escaped
        if path in self._wanted:
            self._count += 1
            self._open.append(Element(path, self._count, self._open[-1].number if self._open else 0))
        if not self._open:
            return None
        element = self._open[-1]
        inner, wanted = path[len(element.path) + 1 :], self._wanted[element.path]
        for attribute, value in attrs.items():
            if (key := f"{inner}@{attribute.rpartition(':')[2]}") in wanted:
                element.fields[key] = value[:FIELD_CHARS]
        if inner in wanted and not element[inner]:
            self._field, self._text, self._room = (inner, len(self._paths)), [], FIELD_CHARS
        return None

    def characters(self, content: str) -> None:
        self._quiet = 0
        if self._field and self._room > 0:
            self._text.append(content[: self._room])
            self._room -= len(content)

    def endElement(self, name: str) -> None:
        if self._field and self._field[1] == len(self._paths):
            self._open[-1].fields[self._field[0]] = "".join(self._text)
            self._field = None
        self.characters(f"</{name}>")
        if self._paths.pop() in self._wanted:
            self._whole.append(self._open.pop())
        self._ended = len(self._paths) == 1

    def _check(self, *names: str) -> None:
        if len(self._paths) > MOST_DEPTH:
            raise self._fault(f"elements are nested more than {MOST_DEPTH} deep")
        if not self.names.issuperset(names):
            self.names.update(names)
            if len(self.names) > MOST_NAMES or max(map(len, names)) > MOST_NAME_CHARS:
                limits = f"{MOST_NAMES:,} different names, of {MOST_NAME_CHARS} characters each"
                raise self._fault(f"elements and attributes may have at most {limits}")

    def _fault(self, cause: str) -> BadInput:
        return BadInput(self._parser.getLineNumber() or 1, cause)
