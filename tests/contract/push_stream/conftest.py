import pytest

from tests.support.push_stream import CONFIG


@pytest.fixture
def stack(watch, shared_stack, lane):
    return watch(shared_stack(lane=lane, edges=2, config=CONFIG))
