"""Terminals for the tests of the command."""

import pytest

from tailrace import Client
from tests.support import API_KEY
from tests.support.terminal import Terminal


@pytest.fixture
def lane():
    """The contract suite shows that the lanes are alike."""
    return "fast"


@pytest.fixture
def terminal(stack, tmp_path):
    """Set up, by variables, for the shared stack."""
    addresses = {"TAILRACE_EDGE": stack.edge.url, "TAILRACE_WRITER": stack.writer.url}
    return Terminal(tmp_path, addresses | {"TAILRACE_API_KEY": f"{API_KEY},older"})


@pytest.fixture
def backend(stack):
    with Client(writer=stack.writer.url, api_key=API_KEY) as client:
        yield client
