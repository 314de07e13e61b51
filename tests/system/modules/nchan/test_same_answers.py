"""Tailrace answers as Debian's Nchan does, but for the rows of `differences.py`."""

import pytest

from tests.support.differential import assert_same, installed_module

from .differences import DIFFERENCES
from .suite import SUITE


@pytest.fixture(scope="module")
def nchans(tmp_path_factory):
    return SUITE.from_nginx(tmp_path_factory.mktemp("nginx"), installed_module("ngx_nchan_module"))


def test_every_difference_from_nchan_is_a_known_one(nchans, build_stack, lane, tmp_path):
    ours = SUITE.from_tailrace(tmp_path, build_stack, lane=lane, flags=["--blobs", tmp_path / "blobs"])
    assert_same(nchans, ours, DIFFERENCES)
