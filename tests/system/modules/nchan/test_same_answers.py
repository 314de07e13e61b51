"""Tailrace answers as Debian's Nchan does, but for the rows of `differences.py`."""

import pytest

from tests.support.differential import assert_same, installed_module

from .differences import DIFFERENCES
from .suite import SUITE


@pytest.fixture(scope="module")
def nchans(tmp_path_factory):
    """On a busy machine Nchan sometimes omits an unsubscribe request, so it gets three tries."""
    for _ in range(3):
        answers = SUITE.from_nginx(tmp_path_factory.mktemp("nginx"), installed_module("ngx_nchan_module"))
        if not any(key.endswith("/broke off") for key in answers):
            break
    return answers


def test_every_difference_from_nchan_is_a_known_one(nchans, build_stack, lane, tmp_path):
    ours = SUITE.from_tailrace(tmp_path, build_stack, lane=lane, flags=["--blobs", tmp_path / "blobs"])
    assert_same(nchans, ours, DIFFERENCES)
