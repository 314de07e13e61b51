"""The store's calls for sleeping channels' objects."""

import os
from unittest.mock import patch

import pytest

from tailrace_shared.blobs.object_names import new_object_name
from tailrace_shared.blobs.objects import NewObject, Objects
from tailrace_shared.blobs.store import Blobs, Unreachable, check_blobs

from .conftest import KINDS

pytestmark = pytest.mark.anyio

MARK = "0123456789"


@pytest.fixture(params=KINDS)
def objects(request, new_place):
    options = new_place(request.param).options
    env = os.environ | options.get("env", {})
    with patch.dict(
        os.environ, {name: value for name, value in env.items() if value is not None}, clear=True
    ):
        yield Objects(Blobs(check_blobs(str(options["flags"][1])), "tailrace"))


async def test_objects_are_put_read_listed_and_deleted_only_beside_their_marker(objects):
    small = [NewObject(b"c%d" % n, new_object_name(MARK), 6, [b"abc", b"def"]) for n in range(40)]
    big = NewObject(b"big", new_object_name(MARK), 12 * 2**20, (bytes([n]) * 2**20 for n in range(12)))
    first = small[0][:2]
    for call in objects.put(small), objects.get(*first, 0, 6), objects.delete([first]):
        with pytest.raises(Unreachable):
            await call
    for _ in range(2):
        await objects.place_marker(MARK)
    await objects.put([*small, big])
    ranges = (0, 6), (2, 2), (4, 100), (6, 1), (50, 1)
    assert [await objects.get(*first, *each) for each in ranges] == [b"abcdef", b"cd", b"ef", b"", b""]
    assert await objects.get(b"big", big.name, 11 * 2**20 - 1, 2) == bytes([10, 11])

    await objects.flag_stale([first])
    listed = [each async for some in objects.listing() for each in some]
    assert [each.path for each in listed] == sorted(each.path for each in listed)
    assert {each.name: each.size for each in listed if not each.is_flag} == {
        o.name: o.size for o in (*small, big)
    }
    assert [each.name for each in listed if each.is_flag] == [first[1]]
    for _ in range(2):
        await objects.delete([first])
    assert await objects.get(*first, 0, 6) is None
    assert len([each async for some in objects.listing() for each in some]) == 40
