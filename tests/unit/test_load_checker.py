"""What the load test's checker makes of each kind of sequence."""

from collections import Counter

import pytest

from loadtest.swarm.checker import Checker


def message(number, count=None):
    return {"type": "message", "id": f"1-{number}", "data": {"poster": "p", "count": count or number}}


@pytest.mark.parametrize(
    ("events", "head", "faults"),
    [
        ([1, 2, 3], 3, {}),
        ([2, 3], 3, {"lost": 1}),
        ([1, 2], 3, {"lost": 1}),
        ([1, 500, 501], 501, {"lost": 498}),
        ([1, 2, 2, 3], 3, {"repeated": 1}),
        ([1, 3, 2, 4], 4, {"reordered": 1}),
        ([1, message(2, count=1)], 2, {"repeated": 1}),
        ([1, message(2, count=3)], 2, {"lost": 1}),
        ([1, {"type": "subscribed", "id": "1-2"}, 3], 3, {"lost": 1}),
        ([1, {"type": "gap", "id": "1-5", "missed": 4}, 6], 6, {"gap": 4}),
        ([1, 2, 3, {"type": "gap", "id": "1-1000000000001000001"}, 2], 2, {"gap": 1}),
        ([1, 2, 3, {"type": "gap", "id": "1-1000000000001000001"}], 2, {"gap": 1, "lost": 1}),
    ],
)
def test_faults_are_named_and_counted(events, head, faults):
    found = Counter()
    checker = Checker(lambda kind, count: found.update({kind: count}))
    for event in [{"type": "subscribed", "id": "0-0"}, *events]:
        checker.take(message(event) if isinstance(event, int) else event)
    checker.close(head)
    assert found == faults
