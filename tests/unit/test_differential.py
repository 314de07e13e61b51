"""The comparison behind the differential tests can fail."""

import pytest

from tests.support.differential import ABSENT, Difference, assert_same

THEIRS = {"script/step/status": "200", "script/step/body": "one"}
LOUDER = Difference("a reason", "script/step/body", "one", "ONE")


def test_a_named_difference_passes():
    assert_same(THEIRS, THEIRS | {"script/step/body": "ONE"}, [LOUDER])


@pytest.mark.parametrize(
    ("ours", "allowed", "complaint"),
    [
        (THEIRS | {"script/step/body": "ONE!"}, [LOUDER], "ONE!"),
        (THEIRS | {"script/step/header vary": "*"}, [], "header vary"),
        (THEIRS | {"script/step/status": "500"}, [], "500"),
        ({}, [], ABSENT),
        (THEIRS, [LOUDER], "no longer differs"),
    ],
)
def test_anything_else_fails(ours, allowed, complaint):
    with pytest.raises(AssertionError, match=complaint):
        assert_same(THEIRS, ours, allowed)


def test_a_script_that_breaks_off_on_both_sides_fails():
    broken = THEIRS | {"script/broke off": "TimeoutError()"}
    with pytest.raises(AssertionError, match="broke off"):
        assert_same(broken, broken, [])
