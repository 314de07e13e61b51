import pytest

from tests.support.blob_stores import Folder
from tests.support.stack import Stack
from tests.support.terminal import Terminal

from .stores import CONFIG


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("kept") / "blobs"


@pytest.fixture
def stack(watch, shared_stack, store):
    return watch(shared_stack(config=CONFIG, flags=("--blobs", store)))


@pytest.fixture(scope="module")
def hasty(request, tmp_path_factory):
    """A writer with a short grace, and the `CONFIG` of the module that asks."""
    place = Folder(tmp_path_factory.mktemp("hasty") / "blobs")
    options = {"config": request.module.CONFIG, "edges": 0, "writer_flags": ["--blob-grace", 2]}
    with Stack(place.path.parent, **options, **place.options) as stack:
        stack.place = place
        yield stack


@pytest.fixture
def terminal(tmp_path):
    return Terminal(tmp_path)
