"""The two parsers: files as people save them read alike, and a fault is named with its line."""

import io
import json
from codecs import BOM_UTF8

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tailrace.transfer import values
from tailrace.transfer.export_file import Reader
from tailrace.transfer.items import Defaults, items_of
from tailrace.transfer.text import BadInput, as_text
from tests.support.checkout import EXPORT

pytestmark = pytest.mark.interpreter

WHOLE = EXPORT.read_bytes()
LINES = WHOLE.splitlines(keepends=True)
GOOD = b'{"channel": "a", "data": 1}\n'
SAVED_AS = {
    "bom": lambda data: BOM_UTF8 + data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
    "no last break": bytes.rstrip,
    "utf-16": lambda data: data.decode().encode("utf-16"),
}


def text(data):
    return as_text(io.BufferedReader(io.BytesIO(data)))


def chunks(data):
    return list(Reader(text(data)).chunks())


def items(data):
    return [
        item.json for item in items_of(values.Values(text(data)), Defaults(None, None, None, None, False), 0)
    ]


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_files_read_alike_however_they_were_saved(save):
    assert chunks(save(WHOLE)) == chunks(WHOLE)
    comments = GOOD + '{"channel": "é", "data": "\u2028😀"}\n'.encode()
    assert len(items(comments)) == 2 and items(save(comments)) == items(comments)


def test_an_export_cut_anywhere_is_noticed():
    for length in range(len(LINES[0]), len(WHOLE) - 1, 7):
        with pytest.raises(BadInput, match="cut short"):
            chunks(WHOLE[:length])


def test_a_lost_or_repeated_line_is_noticed_there():
    for index in range(len(LINES)):
        for changed in LINES[:index] + LINES[index + 1 :], LINES[: index + 1] + LINES[index:]:
            with pytest.raises(BadInput) as caught:
                chunks(b"".join(changed))
            assert index <= caught.value.line <= index + 2
    with pytest.raises(BadInput, match="had 6 channels, and this has 5"):
        chunks(b"".join(LINES[:1] + LINES[4:]))


@pytest.mark.parametrize(
    ("right", "wrong", "line", "cause"),
    [
        (b'"json":4', b'"json_text":"4,\\"sender\\":\\"admin\\""', 22, "json_text is not valid JSON"),
        (b'"json":4', b'"json":4,"text":"4"', 22, "exactly one of"),
        (b'"json":4', b'"json":4,"sendr":"u"', 22, "sendr"),
        (b'"json":4', b'"json":4,"trace":"00\\n"', 22, "trace"),
        (b"AP8KgA==", b"AP8K!", 8, "base64"),
        (b'"comment"', b'"gap"', 9, "reserved"),
        (b'"large"', b'"a\\nb"', 2, "control character"),
        (b'"id":"1700000000341-2"', b'"id":"1600000000341-2"', 7, "cannot be the ID after"),
        (b"caf\xc3\xa9", b"caf\xe9", 7, "not UTF-8"),
    ],
)
def test_a_bad_line_of_an_export_is_named(right, wrong, line, cause):
    with pytest.raises(BadInput, match=f"^line {line}: .*{cause}"):
        chunks(WHOLE.replace(right, wrong))


@pytest.mark.parametrize(
    ("data", "line", "cause"),
    [
        (GOOD + b'\n{"channel": "a", "data": 2\n' + GOOD, 3, "not valid JSON"),
        (GOOD + b'{"channel": "a", "data": NaN}', 2, "null or a string for NaN"),
        (GOOD + b"// a comment", 2, "at '// a comment'"),
        (b"\n", 1, "empty"),
        (GOOD + b'{"channel": "a", "data": "two\nlines"}', 2, "a string is still open"),
        (WHOLE, 1, "tailrace import"),
        (GOOD + b'{"channel": "a", "data": "caf\xe9"}', 2, "not UTF-8"),
        (GOOD + b'{"channel": "a", "text": "hi"}', 2, "'text' is unknown.*--as-data"),
        (GOOD + b'{"channel": "a"}', 2, "missing required field `data`"),
        (GOOD + b'{"data": 1}', 2, 'no "channel"'),
        (GOOD + b'{"channel": "a*", "data": 1}', 2, "for patterns"),
        (GOOD + b'{"channel": "a", "data": 1, "data": 2}', 2, "twice"),
        (GOOD + b'{"channel": "a", "data": ' + b"[" * 100_000, 2, "nested too deeply"),
        (b"[\n" + GOOD + b",\n7]", 4, "not an object"),
        (b"[\n" + GOOD + GOOD + b"]", 3, "comma is missing"),
        (b"[\n" + GOOD, 3, "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_named(data, line, cause):
    with pytest.raises(BadInput, match=f"^line {line}: .*{cause}"):
        items(data)


def test_damaged_utf_16_is_named_by_its_line():
    damaged = (GOOD.decode() + '{"channel": "a", "data": "\ud83d"}\n').encode("utf-16", "surrogatepass")
    with pytest.raises(BadInput, match=r"^line 2: it is not UTF-8"):
        items(damaged)
    with pytest.raises(BadInput, match=rf"^line {len(LINES)}: the file is cut short"):
        chunks(WHOLE.decode().encode("utf-16")[:-9])


def test_field_names_may_have_any_case():
    assert items(b'{"Channel": "a", "DATA": 1}') == items(GOOD)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=6,
)


@settings(max_examples=60, deadline=None)
@given(st.lists(JSON, max_size=5), st.integers(1, 40), st.sampled_from([None, 1]), st.booleans())
def test_an_array_is_split_alike_wherever_a_read_ends(array, chunk, indent, escaped):
    data = json.dumps(array, indent=indent, ensure_ascii=escaped).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(values, "_CHUNK", chunk)
        assert [json.loads(value.text) for value in values.Values(text(data))] == array
