"""Tailrace against the set-ups and the bad days of a real Redis."""

import pytest

pytest.register_assert_rewrite("tests.system.redis.witnesses")
