"""Cursors, commands and names: what we write we read back, and anything else is a value or a refusal."""

import json
import re
import unicodedata
from contextlib import suppress
from urllib.parse import parse_qsl, quote, urlencode

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailrace_edge.protocols.v1 import commands
from tailrace_edge.protocols.v1.query import requested
from tailrace_shared.config.limits import Limits
from tailrace_shared.http.request import Request
from tailrace_shared.model import cursors, names
from tailrace_shared.model.positions import Position
from tailrace_shared.model.problems import Problem
from tests.support.seeded import damaged, seeded

pytestmark = pytest.mark.interpreter

NUMBERS = st.integers(1, 10**19 - 1)
POSITIONS = st.dictionaries(
    st.text(min_size=1), st.builds(Position, NUMBERS, NUMBERS), min_size=1, max_size=4
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)
COMMANDS = st.fixed_dictionaries(
    {"op": st.sampled_from(["subscribe", "UNSUBSCRIBE", "publish", "token"]) | VALUES, "channel": st.text()},
    optional=dict.fromkeys(["ref", "after", "last", "data", "event", "key", "token"], VALUES),
)


def cursor_of(positions):
    return cursors.join(cursors.part(cursors.tag(name), at) for name, at in positions.items()).decode()


def get(target):
    return Request(b"GET", target, {}, "127.0.0.1", False, True)


@seeded(100)
@given(POSITIONS)
def test_a_cursor_or_pairs_of_ids_give_back_each_position(positions):
    pairs = [pair for name, at in positions.items() for pair in (("channel", name), ("after", str(at)))]
    for query in (pairs, [*reversed(pairs[::2]), ("after", cursor_of(positions))]):
        assert requested(get(b"/v1/sse?" + urlencode(query).encode()), Limits()) == positions


@seeded(200)
@given(
    damaged(POSITIONS.map(cursor_of) | st.just("1766656800417-42"), st.text("c.-09 \n\u0663\0", max_size=3))
)
def test_a_damaged_cursor_is_refused_or_fits_redis(text):
    try:
        found = cursors.split(text).values() if cursors.is_opaque(text) else [cursors.start_in(text, "a")]
    except Problem as problem:
        assert json.loads(problem.document())["code"] == "bad_cursor"
    else:
        assert text.isascii()
        assert all(0 <= at.ms < 2**64 and 0 <= at.n < 2**64 for at in found)


@seeded(200)
@given(
    st.lists(
        st.sampled_from(
            [
                "channel=a",
                "channel=%62+",
                "channel=c+=d",
                "after=",
                "after=0",
                "after=1-1",
                "after=c.",
                "last=1",
                "x",
            ]
        )
    )
)
def test_a_query_is_read_as_the_standard_library_reads_it(items):
    request = get(f"/v1/sse?{'&'.join(items)}".encode())
    pairs = parse_qsl("&".join(items), keep_blank_values=True)
    assert request.query == pairs
    with suppress(Problem):
        assert requested(request, Limits()).keys() == {value for key, value in pairs if key == "channel"}


@seeded(300)
@given(
    damaged(
        COMMANDS.map(lambda command: json.dumps(command).encode()),
        st.binary(max_size=2)
        | st.sampled_from([b"\\ud800", b'"', b"\n", b"1e999", b"[" * 5000, b"9" * 5000]),
    )
)
def test_any_message_is_a_command_or_has_an_answer_that_is_json(message):
    ref, command = commands.parse(message)
    if isinstance(command, Problem):
        assert json.loads(commands.error(ref, command))["status"] == 400
        return
    sent = msgspec.json.decode(message.replace(b"\\ud800", b"\\ufffd"), type=dict[str, msgspec.Raw])
    assert type(command).__name__.lower() == json.loads(bytes(sent["op"])).lower()
    assert json.loads(commands.ok(ref))["ref"] == json.loads(bytes(sent.get("ref", b"null")))
    if isinstance(command, commands.Subscribe):
        with suppress(Problem):
            command.start(Limits())


@seeded(200)
@given(
    st.text(st.characters(exclude_categories=[]), max_size=4), st.sampled_from([1, 63, 64, 85, 128, 255, 256])
)
def test_a_channel_name_is_accepted_exactly_as_documented(piece, times):
    name = piece * times
    allowed = (
        "*" not in name
        and not {unicodedata.category(char) for char in name} & {"Cc", "Cs"}
        and 0 < len(name.encode()) <= 255
    )
    try:
        names.check_channel(name)
    except Problem as problem:
        assert (allowed, json.loads(problem.document())["code"]) == (False, "bad_channel")
    else:
        assert allowed
        assert get(f"/v1/sse?channel={quote(name)}".encode()).channel() == name


@seeded(300)
@given(st.text("ab*.", max_size=6), st.text("ab.", max_size=6))
def test_a_pattern_matches_as_its_regular_expression_does(pattern, channel):
    expression = ".*".join(map(re.escape, pattern.split("*")))
    assert names.matches(pattern, channel) == bool(re.fullmatch(expression, channel))
