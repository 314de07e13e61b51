"""Looking inside the objects of sleeping channels, whose text a search of the store's bytes would miss."""

from contextlib import suppress

import brotli

from tailrace_shared.model.hibernation.header import unpack_header
from tailrace_shared.model.hibernation.parts import CorruptError


def object_paths(place):
    """By each object's name, its path."""
    paths = (path for path in place.paths() if "/sleeping/" in path and "/marks/" not in path)
    return {path.rpartition(".")[2]: path for path in paths}


def plain(data):
    """All of an object's bytes, with its parts decompressed. A writer may have left only its start."""
    try:
        header = unpack_header(data)
    except CorruptError:
        return data
    parts = (data[at : at + row.size] for at, row in zip(header.starts(), header.rows, strict=True))
    return header.pack() + b"".join(brotli.Decompressor().process(part) for part in parts)


def plain_objects(place, names=None):
    """By name, each object or each of `names`. One that is deleted meanwhile is left out."""
    found = {}
    for name, path in object_paths(place).items():
        if names is None or name in names:
            with suppress(FileNotFoundError):
                found[name] = plain(bytes(place.objects.get(path).bytes()))
    return found
