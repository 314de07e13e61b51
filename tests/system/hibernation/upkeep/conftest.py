import pytest

from tests.support.terminal import Terminal

from .stores import CONFIG


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("kept") / "blobs"


@pytest.fixture
def stack(watch, shared_stack, store):
    return watch(shared_stack(config=CONFIG, flags=("--blobs", store)))


@pytest.fixture
def terminal(tmp_path):
    return Terminal(tmp_path)
