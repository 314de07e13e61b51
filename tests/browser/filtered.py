"""The stack that most tests of the client share: two edges with a fast heartbeat, and a spam filter."""

import pytest

from tests.support import RULES, Site


@pytest.fixture(scope="module")
def filtered_stack(shared_stack):
    def judge(call):
        if (data := call.json()["data"]) == "spam":
            return 422, {"detail": "no spam, please"}
        return 202 if data == "doubtful" else 204, b""

    with Site(judge) as spam_filter:
        rules = f"""
            [[channels]]
            match = "strict:*"
            subscribe = "anyone"
            publish = "anyone"
            rate_limit = "3/1h"
            filter_url = "{spam_filter.url}"

            [[channels]]
            match = "forum:*"
            publish = "token"
            client_events = "any"
            authors_may = ["edit", "retract"]
            filter_url = "{spam_filter.url}"
        """
        yield shared_stack(edges=2, config=rules + RULES, edge_flags=("--heartbeat", 1))
