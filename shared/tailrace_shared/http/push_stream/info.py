"""The push stream module's channel info and statistics, in its four formats."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from xml.sax.saxutils import escape

from msgspec import Struct

from tailrace_shared.http.push_stream.answers import EXPIRED
from tailrace_shared.http.response import Response
from tailrace_shared.model import jsontext
from tailrace_shared.model.channel_info import ChannelInfo

Facts = dict[str, str | int]

_ASKED = re.compile(rb"/(plain|json|yaml|xml|x-json|x-yaml)")
_XML = '<?xml version="1.0" encoding="UTF-8" ?>\r\n'
_PLAIN_SCALAR = re.compile(r"\w([\w.:@+-]*[\w.@+-])?").fullmatch


def _json(value: str | int) -> str:
    return jsontext.encode(value).decode()


def _members(facts: Facts) -> str:
    return ", ".join([f'"{key}": {_json(value)}' for key, value in facts.items()])


def _lines(facts: Facts, indent: str = "", between: str = "\r\n") -> str:
    return between.join([f"{indent}{key}: {value}" for key, value in facts.items()])


def _elements(facts: Facts) -> str:
    return "".join([f"  <{key}>{escape(str(value))}</{key}>\r\n" for key, value in facts.items()])


def _facts(info: ChannelInfo, name: str = "channel", subscribers: str = "subscribers") -> Facts:
    counts = {"published_messages": info.published, "stored_messages": info.messages}
    return {name: info.channel, **counts, subscribers: info.subscribers}


def _plain_item(info: ChannelInfo) -> str:
    return _lines(_facts(info, subscribers="active_subscribers"))


def _plain_list(head: Facts, items: list[str]) -> str:
    return _lines(head, between=", ") + ", infos: \r\n" + ",\r\n".join(items) + "\r\n"


def _plain_summary(head: Facts, workers: Sequence[Facts]) -> str:
    return _lines(head) + "\r\nby_worker:\r\n" + ",\r\n".join(_lines(each, "  ") for each in workers) + "\r\n"


def _json_item(info: ChannelInfo) -> str:
    return f"{{{_members(_facts(info))}}}"


def _json_list(head: Facts, items: list[str]) -> str:
    body = ",\r\n".join(items) + "\r\n" if items else ""
    return f'{{{_members(head)}, "infos": [\r\n{body}]}}\r\n'


def _json_summary(head: Facts, workers: Sequence[Facts]) -> str:
    body = ",\r\n".join(f"{{{_members(each)}}}" for each in workers)
    return f'{{{_members(head)}, "by_worker": [\r\n{body}\r\n]}}\r\n'


def _yaml_item(info: ChannelInfo) -> str:
    name = info.channel if _PLAIN_SCALAR(info.channel) else _json(info.channel)
    return _lines(_facts(info) | {"channel": name}, "  ")


def _yaml_list(head: Facts, items: list[str]) -> str:
    return _lines(head) + "\r\ninfos: \r\n" + "\r\n".join(f" -\r\n{item}" for item in items) + "\r\n"


def _yaml_summary(head: Facts, workers: Sequence[Facts]) -> str:
    body = "\r\n".join("   -\r\n" + _lines(each, "    ") for each in workers)
    return f"{_lines(head, '  ')}\r\n  by_worker:\r\n{body}\r\n"


def _xml_item(info: ChannelInfo) -> str:
    return f"<channel>\r\n{_elements(_facts(info, 'name'))}</channel>\r\n"


def _xml_list(head: Facts, items: list[str]) -> str:
    return f"{_XML}<root>\r\n{_elements(head)}  <infos>\r\n{''.join(items)}  </infos>\r\n</root>\r\n"


def _xml_summary(head: Facts, workers: Sequence[Facts]) -> str:
    body = "".join(f"<worker>\r\n{_elements(each)}</worker>\r\n" for each in workers)
    return f"{_XML}<infos>\r\n{_elements(head)}  <by_worker>{body}</by_worker>\r\n</infos>\r\n"


class Format(Struct, frozen=True):
    _type: bytes
    _item: Callable[[ChannelInfo], str]
    _list: Callable[[Facts, list[str]], str]
    _summary: Callable[[Facts, Sequence[Facts]], str]
    _opening: str = ""  # of a lone item

    def one(self, info: ChannelInfo) -> Response:
        return self._answer(f"{self._opening}{self._item(info)}\r\n")

    def several(self, head: Facts, infos: Sequence[ChannelInfo]) -> Response:
        return self._answer(self._list(head, list(map(self._item, infos))))

    def summary(self, head: Facts, workers: Sequence[Facts]) -> Response:
        return self._answer(self._summary(head, workers))

    def _answer(self, text: str) -> Response:
        return Response(200, text.encode(), b"content-type: %b\r\n%b" % (self._type, EXPIRED))


_FORMATS = {
    b"plain": Format(b"text/plain", _plain_item, _plain_list, _plain_summary),
    b"json": Format(b"application/json", _json_item, _json_list, _json_summary),
    b"x-json": Format(b"text/x-json", _json_item, _json_list, _json_summary),
    b"yaml": Format(b"application/yaml", _yaml_item, _yaml_list, _yaml_summary),
    b"x-yaml": Format(b"text/x-yaml", _yaml_item, _yaml_list, _yaml_summary),
    b"xml": Format(b"application/xml", _xml_item, _xml_list, _xml_summary, _XML),
}


@lru_cache(maxsize=32)
def format_for(accept: bytes) -> Format:
    """The first subtype that is known wins, whatever its q-value."""
    return _FORMATS[asked[1] if (asked := _ASKED.search(accept.lower())) else b"json"]
