"""A stack for each kind of store for blobs, with an edge on each lane."""

import pytest

from tests.support import RULES, Stack
from tests.support.blob_stores import Bucket, Folder, Seaweed

CONFIG = (
    RULES
    + """
[[channels]]
match = "bytes:*"
subscribe = "anyone"
keep_bytes = 1000

[[channels]]
match = "bigbytes:*"
subscribe = "anyone"
keep_bytes = 250_000

[[channels]]
match = "fleeting:*"
subscribe = "anyone"
publish = "anyone"
keep_for = "2s"
dedupe_for = "2s"
rate_limit = "1/2s"

[limits]
message_bytes = "16MiB"
"""
)
KINDS = ["folder", pytest.param("s3", marks=pytest.mark.slow)]


@pytest.fixture(scope="package")
def seaweed(tmp_path_factory):
    with Seaweed(tmp_path_factory.mktemp("seaweed")) as server:
        yield server


@pytest.fixture(scope="package")
def new_place(request, tmp_path_factory):
    def new(kind="folder"):
        if kind == "s3":
            return Bucket(request.getfixturevalue("seaweed"))
        return Folder(tmp_path_factory.mktemp("place") / "blobs")

    return new


def _running(folder, place):
    with Stack(folder, config=CONFIG, **place.options) as stack:
        stack.add_edge("--no-fast-lane")
        stack.place = place
        yield stack


@pytest.fixture(scope="package")
def on_folder(tmp_path_factory, new_place):
    yield from _running(tmp_path_factory.mktemp("stack"), new_place("folder"))


@pytest.fixture(scope="package")
def on_s3(tmp_path_factory, new_place):
    yield from _running(tmp_path_factory.mktemp("stack"), new_place("s3"))


@pytest.fixture(params=KINDS)
def stack(request, watch):
    return watch(request.getfixturevalue(f"on_{request.param}"))
