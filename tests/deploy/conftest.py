from contextlib import ExitStack

import pytest

from tests.conftest import _STACKS

from .hosts import Network


@pytest.fixture
def build_network(request, tmp_path):
    """Makes this test's `Network`, whose logs are shown if it fails."""
    with ExitStack() as cleanup:

        def build(names, images=None):
            network = cleanup.enter_context(Network(tmp_path, names, images))
            request.node.stash.setdefault(_STACKS, []).append(network)
            return network

        yield build
