"""Tailrace answers as the push stream module did, when given its nginx.conf through `tailrace migrate`."""

from tests.support.differential import assert_same

from .push_stream import recording
from .push_stream.differences import ALLOWED


def test_the_recording_is_of_these_scripts():
    recorded_with, _ = recording.load()
    assert recorded_with == recording.fingerprint(), recording.__doc__


def test_the_answers_are_the_modules(build_stack, tmp_path, lane):
    ours = {}
    for suite in recording.SUITES:
        ours |= suite.from_tailrace(tmp_path, build_stack, lane=lane)
    assert_same(recording.load()[1], ours, ALLOWED)
