"""Classes whose constructor comes from their fields: renaming a field would break a caller's keywords."""

from inspect import signature

import pytest

from tailrace_edge.hub.feed import Subscriber
from tailrace_shared.serving.http import Pending
from tailrace_shared.serving.lane import Requests


@pytest.mark.parametrize(
    ("made", "names"),
    [
        (Requests, ["lane", "connection", "peer"]),
        (Subscriber, ["client", "feed", "position"]),
        (Pending, ["abandoned"]),
    ],
)
def test_released_arguments_keep_their_names_and_places(made, names):
    assert list(signature(made).parameters)[: len(names)] == names
    instance = made(**{name: name for name in names})
    assert [getattr(instance, name) for name in names] == names
