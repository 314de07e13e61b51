"""Where Tailrace does not answer as the push stream module does, and why."""

import re

from tests.support.differential import ABSENT, Difference


def _text(reason, where, theirs, ours):
    """A part that has the text `theirs` where Tailrace's has `ours`."""
    return Difference(reason, where, f".*{re.escape(theirs)}.*", f".*{re.escape(ours)}.*")


_SAME = "It means the same in HTTP"
_HTTP = [
    Difference(
        "Each server has its own page for a 413",
        "refused_publishers/too large.*/(body|header (.*content-type.*|cache-control|access-.*))",
        ".*",
        ".*",
    ),
    Difference(_SAME, ".*/header content-length", ABSENT, "<length>"),
    Difference(_SAME, ".*/header transfer-encoding", "chunked", ABSENT),
    Difference("A 304 has no length", ".*/header content-length", "<length>", ABSENT),
    Difference(_SAME, ".*/header upgrade", "WebSocket", "websocket"),
    Difference(
        "Each server keeps connections in its own way",
        ".*/header connection",
        "keep-alive|close",
        f"close|{ABSENT}",
    ),
    Difference("An nginx in front must not buffer", ".*/header x-accel-buffering", ABSENT, "no"),
    Difference("They name the module's build", ".*/header x-nginx-pushstream-(tag|commit)", ".*", ABSENT),
]

_HOLE = "Published text stays inside its string"
_HOLES = [
    _text(_HOLE, "quoting/quote (poll/body|ev/read 1)", '"a","id":"b"', r'"a\",\"id\":\"b"'),
    _text(_HOLE, "quoting/apostrophe (poll/body|ev/read 1)", r'''"it\'s"''', r'''"it\\'s"'''),
    _text(_HOLE, "quoting/newline (poll/body|iframe/read 1)", "a\nb", r"a\nb"),
    _text(_HOLE, "quoting/newline ev/read 1", '"text":"b"', r'"text":"a\nb"'),
    _text(_HOLE, "quoting/script iframe/read 1", "'');alert(1);('</s", r"'\');alert(1);(\'\u003c/s"),
    _text(_HOLE, "quoting/(markup iframe/read 1|objects as JSONP/body)", "<b>", r"\u003cb>"),
    Difference(_HOLE, "jsonp/bare text/body", r"take\(\[one,two]\);", r'take\(\["one","two"]\);'),
    Difference("A callback is a plain name", "jsonp/not a name/status", "200", "400"),
]

_POSITIONS = [
    _text("The count is the newest ID", "deleting/anew/body", 'ed_messages": 1,', 'ed_messages": 4,'),
    Difference("A gap is told", "by_(date|event_id)/.*/header tailrace-gap", ABSENT, r"unknown|\d+"),
    Difference(
        "and the position moves past it", "by_event_id/unknown/header (etag|last-modified)", ABSENT, ".+"
    ),
    Difference("A bare date includes its second", "by_date/its second/status", "304", "200"),
    Difference(
        "A position outranks .bN, which would repeat for ever",
        "backtracking/beside a position/status",
        "200",
        "304",
    ),
    Difference(
        "A position outranks an event ID",
        "by_event_id/beside a later position/body",
        '{"id":2,.*',
        '{"id":5,[^{]*',
    ),
    Difference(
        "A burst is kept for burst_seconds", "by_date/more than are kept/body", '{"id":2,.*', '{"id":1,.*'
    ),
    _text(
        "An ID is a position, so it is never used twice", "deleting/only the new/body", '"id":1,', '"id":4,'
    ),
]

_FRAMES = [
    Difference("A pong repeats its ping", "control_frames/listener/frame 2", "pong ", "pong echo"),
    Difference(
        "A WebSocket ends with a close frame",
        r"(control_frames/listener|unwelcome_frames/not UTF-8|refused_subscribers/ws )/frame \d",
        f"closed without a frame|{ABSENT}",
        "close 100[078] .*|closed without a frame",
    ),
    _text(
        "A text frame must be UTF-8", "bytes_and_sizes/every byte ws/frame 1", "\x7f\x80", "\x7f\xef\xbf\xbd"
    ),
]

_OTHERS = [
    _text(
        "A channel that is named twice counts once",
        "publishing_to_several/twice/body",
        '"infos"',
        '"published_messages": 1,',
    ),
    Difference(
        "A channel that is named twice counts once", "backtracking/twice/body", "({[^{]*){2}", "{[^{]*"
    ),
    _text(
        "No channel has an empty name",
        "publishing_to_several/leading slash/body",
        '"channel": ""',
        '"channel": "s2"',
    ),
    _text("A text of only line breaks is an event too", "lines/bare ev/read 1", "9\n\n\n", "9\n\ndata: \n\n"),
    _text(
        "A text of only line breaks is an event too",
        "lines/framed ev/read 1",
        "]\n\n\n",
        "\n\ndata: [3 m1 0 ",
    ),
    Difference(
        "There is no trash",
        "alone/summary as .*/body",
        r".*messages_in_trash\W+1\b.*",
        r".*messages_in_trash\W+0\b.*",
    ),
]

ALLOWED = [*_HTTP, *_HOLES, *_POSITIONS, *_FRAMES, *_OTHERS]
