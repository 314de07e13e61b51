import pytest

from tests.support.receivers import Receiver

from .looking import CONFIG


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def stack(watch, shared_stack, store):
    return watch(shared_stack(config=CONFIG, flags=("--blobs", store)))
