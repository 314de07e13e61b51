"""The shared stack with guards, which `support/guards.py` describes."""

import pytest

from tests.support.guards import HOOK_SECRET, GuardSite, add_guarded_edges, guarded_rules


@pytest.fixture(scope="session")
def site():
    with GuardSite() as site:
        site.rules = guarded_rules(site)
        yield site


@pytest.fixture
def guarded(watch, shared_stack, site, lane):
    stack = shared_stack(lane=lane, edges=0, config=site.rules, env={"TAILRACE_HOOK_SECRET": HOOK_SECRET})
    if not stack.edges:
        add_guarded_edges(stack, site)
    return watch(stack)
