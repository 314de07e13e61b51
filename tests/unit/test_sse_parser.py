"""The client's reader of event streams."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tailrace.client.sse import Frame, FrameReader

pytestmark = pytest.mark.interpreter

LINE = st.text(st.sampled_from(" :a\0\x0b\x0c\x1c\x85\u2028\u2029é😀"))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(LINE, min_size=1)), st.sampled_from(["\n", "\r", "\r\n"]), st.integers(1, 40))
def test_frames_are_the_same_however_the_bytes_are_cut(frames, newline, size):
    text = "\ufeff"
    for number, lines in enumerate(frames):
        text += newline.join([f"id: {number}", ": comment", *(f"data: {line}" for line in lines), "", ""])
    stream = (text + f"id: cut{newline}data: short{newline}").encode()
    reader = FrameReader()
    read = [frame for at in range(0, len(stream), size) for frame in reader.feed(stream[at : at + size])]
    assert read == [Frame(str(number), "\n".join(lines)) for number, lines in enumerate(frames)]


def test_the_retry_hint_is_kept_and_a_bad_one_ignored():
    reader = FrameReader()
    reader.feed(b"retry: 1500\n\nretry: soon\n\n")
    assert reader.retry == 1.5
