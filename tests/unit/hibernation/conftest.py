import pytest

from tests.support import RedisServer


@pytest.fixture(scope="package")
def redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis"), flags=["--rdbcompression", "no"]) as server:
        yield server
