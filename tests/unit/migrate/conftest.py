from functools import partial

import pytest

from tests.support.migrating import Migrated


@pytest.fixture
def migrate(tmp_path):
    return partial(Migrated, tmp_path)
