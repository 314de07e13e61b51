"""The stack that most tests of the client share: two edges with a fast heartbeat, and a spam filter."""

import pytest

from tests.support import RULES, Site


@pytest.fixture(scope="module")
def filtered_stack(shared_stack):
    def judge(call):
        return (422, {"detail": "no spam, please"}) if call.json()["data"] == "spam" else (204, b"")

    with Site(judge) as spam_filter:
        rules = f"""
            [[channels]]
            match = "strict:*"
            subscribe = "anyone"
            publish = "anyone"
            rate_limit = "3/1h"
            filter_url = "{spam_filter.url}"
        """
        yield shared_stack(edges=2, config=rules + RULES, edge_flags=("--heartbeat", 1))
