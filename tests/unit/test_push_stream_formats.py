"""Text stays where a push stream template puts it, and a place survives the time and tag that carry it."""

import json
import re
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailrace_edge.follow.watermarks import DIGESTS, Mark
from tailrace_edge.protocols.push_stream import formats, tags
from tailrace_edge.protocols.push_stream.templates import Message
from tailrace_shared.config.file import parse_config
from tailrace_shared.config.locations.push_stream import PushStreamLocation
from tailrace_shared.model.positions import Position, Since
from tailrace_shared.model.problems import SetupError

_PIECES = [*"\"'`\\\n\r\0<>/{}$u \u2028é%", "</script>", "<!--", "}{", "\\u00", '\\"', "\r\n"]
nasty = st.lists(st.sampled_from(_PIECES), max_size=8).map("".join)
OBJECT = '{"id":~id~,"channel":"~channel~","text":"~text~","type":"~event-type~"}'
BARE = '{"id":~id~,"text":~text~}'
HTML = {"default_type": "text/html"}


def spelled(template, text, kind=formats.Format, label="c", **keys):
    location = PushStreamLocation(role="subscriber", path=re.compile(""), message_template=template, **keys)
    message = Message(1, label.encode(), text.encode(), 1, event_type=label.encode())
    return kind(location, None).spell(message, Position(1000, 1)).decode()


@given(nasty, nasty, st.sampled_from([OBJECT, BARE]))
def test_nothing_breaks_a_polls_object(text, label, template):
    body = spelled(template, text, formats.Polled, label)
    assert "}{" not in body and "\r\n" not in body
    assert json.loads(body).keys() == json.loads(re.sub("~[a-z-]+~", "0", template)).keys()


@given(nasty.filter(lambda text: "\\" not in text), st.sampled_from([formats.Polled, formats.Jsonp]))
def test_text_without_escapes_of_its_own_arrives_unchanged(text, kind):
    assert json.loads(spelled(OBJECT, text, kind))["text"] == text


@given(nasty, st.sampled_from([OBJECT, BARE, "~text~", "~text~\n", "~id~\n~text~"]))
def test_nothing_ends_an_event_or_adds_a_field(text, template):
    *lines, blank, end = re.split(r"\r\n|[\r\n]", spelled(template, text, formats.EventSource))
    assert (blank, end) == ("", "")
    assert {line.partition(": ")[0] for line in lines[2:]} == {"data"}


@given(nasty, nasty, st.sampled_from("\"'`"))
def test_nothing_leaves_a_scripts_string(text, label, quote):
    script = spelled(f"<script>/* it's */p({quote}~channel~~text~{quote});</script>", text, label=label)
    inside = script.removeprefix(f"<script>/* it's */p({quote}").removesuffix(f"{quote});</script>")
    ends = quote + "$" * (quote == "`")
    assert re.fullmatch(rf"(?:[^{ends}\\<\r\n\u2028]|\\[^<\r\n\u2028])*", inside)


@given(
    st.lists(st.sampled_from(["€", "ア", "\\", '"', "'", "\\'", '\\"', "\\\\"]), max_size=6).map("".join),
    st.sampled_from(["'~text~'", '"~text~"', "~text~"]),
    st.sampled_from(["gbk", "big5", "cp932"]),
)
def test_nothing_leaves_a_scripts_string_in_a_page_of_another_charset(text, template, charset):
    script = spelled(f"p({template})", text, formats.Jsonp).encode().decode(charset, errors="replace")
    assert re.fullmatch(r"""p\((["'])(?:(?!\1)[^\\]|\\.)*\1\)""", script)


@given(nasty, st.sampled_from([r'{"data":"{\"t\":\"~text~\"}"}', r'{"data":"{\"t\":~text~}"}']))
def test_nothing_breaks_json_inside_a_string(text, template):
    inner = json.loads(json.loads(spelled(template, text, formats.Polled))["data"])
    assert inner.keys() == {"t"}
    assert inner["t"] == text or "\\" in text or r"\"~text" not in template


def test_nothing_leaves_the_string_of_a_script_in_an_attribute():
    template = """<a onclick="p('~text~')" title="~text~" href='javascript:p("~text~")'>"""
    expected = r"""<a onclick="p('a\u0027')" title="a&#39;" href='javascript:p("a\u0027")'>"""
    assert spelled(template, "a'", **HTML) == expected


@given(nasty)
def test_nothing_adds_markup_to_a_page(text):
    seen = []

    class Parser(HTMLParser):
        def handle_starttag(self, tag, attrs):
            seen.append((tag, *dict(attrs)))

    Parser().feed(spelled('<p title="~text~">~text~</p><hr>', text + "<b>", **HTML))
    assert seen == [("p", "title"), ("hr",)]


@pytest.mark.parametrize(
    ("template", "text", "expected"),
    [
        ("~text~", '<a "b">\n\\', '<a "b">\n\\'),
        ('[~channel~] "~text~"', '"', '[c] """'),
        ('{"t":"~text~"}', "a%20b <i>", '{"t":"a%20b <i>"}'),
        ('{"t":"~text~"}', r"say \"hi\"\n\u00e9", r'{"t":"say \"hi\"\n\u00e9"}'),
        ('{"t":"~text~"}', "C:\\dir\\", r'{"t":"C:\\dir\\"}'),
        ('{"t":~text~}', '{"a": [1, "<b>"]}', '{"t":{"a": [1, "<b>"]}}'),
        ('{"t":~text~}', '1,"id":-2', r'{"t":"1,\"id\":-2"}'),
        ('~size~|{"t":"~text~"}|~text~', '"', r'1|{"t":"\""}|"'),
        ("""p('{"t":"~text~"}')""", "\"'", r"""p('{"t":"\\"\'"}')"""),
        (r'{"d":"{\"t\":\"~text~\"}"}', r"a\\\"", r'{"d":"{\"t\":\"a\\\"\"}"}'),
        ("{t:'~text~'}", "it's", r"{t:'it\'s'}"),
        ("p('~text~');", r"it\'s", r"p('it\'s');"),
        ("<script>p(~text~)</script>", "alert(1)", '<script>p("alert(1)")</script>'),
        ("<script>p(~text~)</script>", '["</script>"]', r'<script>p(["\u003c/script>"])</script>'),
        ("<script>p('<~text~')</script>", "/script>", r"<script>p('\u003c/script>')</script>"),
        ("<script>//~text~\n</script>", "\nf()", "<script>// f  \n</script>"),
    ],
)
def test_each_token_is_escaped_for_where_it_stands(template, text, expected):
    assert spelled(template, text) == expected


def test_the_context_comes_also_from_the_transport_the_type_and_the_header():
    assert spelled("~text~", "alert(1)", formats.Jsonp) == '"alert(1)"'
    assert spelled("~text~", '{"a":1}', formats.Jsonp) == '{"a":1}'
    assert spelled("~text~", "<b>", **HTML) == "&lt;b>"
    assert spelled("~text~", '["<b>"]', **HTML) == r'["\u003cb>"]'
    assert spelled("x=~text~;", "f()", header_template="<script>") == 'x="f()";'


@given(st.integers(0, 10**13), st.integers(0, 10**11 - 1), st.integers(0, 10**10), st.booleans())
def test_a_place_survives_a_double(ms, n, any_second, later):
    for place, second in [(Position(ms, n), ms // 1000 + later), (Since(ms), any_second)]:
        tag = tags.tag(place, second)
        assert tags.place(second, f"W/{float(tag):.0f}") == place
        assert tags.place_of_event_id(tags.event_id(second, tag).decode()) == place


@given(st.integers(0, DIGESTS - 1), st.integers(-(10**12), 10**12))
def test_a_mark_survives_a_double_or_becomes_a_safer_one(servers, offset):
    second = 1_800_000_000
    mark = Mark(second * 1000 + offset, servers)
    place = tags.place(second, f"{float(tags.tag(mark, second)):.0f}")
    if abs(offset) < 500 * 86_400_000:
        assert place == mark
    elif offset < 0:
        assert place in (mark, Since(mark.ms))
    else:
        assert second * 1000 < place.ms <= mark.ms and place.servers == servers


def test_a_stand_in_resumes_after_its_time():
    stand_in = Position(5000, 9).onward_to(Position(4000, 3))
    assert tags.exact(stand_in) == Since(stand_in.ms + 1)


@pytest.mark.parametrize("tag", ["0", "W/7", "999999999", "", "null", "9" * 16, "٣" * 16])
def test_another_servers_tag_is_no_place(tag):
    assert tags.place(1_800_000_000, tag) is None


def configured(keys):
    start = '[[channels]]\nmatch = "*"\n[[locations]]\nprotocol = "push-stream"\nrole = "subscriber"\n'
    return parse_config(f'{start}path = "/{{channel}}"\n{keys}').locations[0]


def test_a_header_comes_from_its_file(tmp_path):
    (path := tmp_path / "head.html").write_bytes(b"\xef\xbb\xbf<body>")
    assert formats.Format(configured(f'header_template_file = "{path}"'), None).header == b"<body>"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('transports = ["polling", "websocket"]', "one transport"),
        ('header_template_file = "head.html"', "absolute path"),
        ('padding_by_user_agent = "Old,1"', "HEADER_BYTES"),
        ('padding_by_user_agent = "Old,1,99999"', "limit of a padding"),
        ('default_type = "a\\nb"', "content type"),
        ("wildcard_channel_max_qtd = 1", "needs a wildcard_channel_prefix"),
    ],
)
def test_a_bad_key_is_refused_with_its_cause(keys, cause):
    with pytest.raises(SetupError, match=cause):
        configured(keys)
