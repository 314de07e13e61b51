"""Secrets, which come only from variables, or from files that `<NAME>_FILE` or a folder gives."""

import os
from collections.abc import Sequence
from hmac import compare_digest
from pathlib import Path

from tailrace_shared.model import text
from tailrace_shared.model.problems import SetupError

from . import files

FOLDER = "TAILRACE_SECRETS_DIR"  # a file for each secret that is set, named as its variable
KEY_BYTES = 16
TOKEN_SECRET_BYTES = 32  # as RFC 7518 asks of HS256


def secret(name: str) -> str | None:
    value, path = os.environ.get(name), os.environ.get(f"{name}_FILE")
    if value and path:
        raise SetupError(f"{name} and {name}_FILE are both set; keep one")
    in_folder = not (value or path) and (folder := os.environ.get(FOLDER))
    if in_folder:
        path = f"{folder}/{name}"
    if not path:
        return value or None
    try:
        return text.decode(files.read(Path(path))).strip() or None
    except (OSError, UnicodeDecodeError) as error:
        if in_folder and isinstance(error, FileNotFoundError) and Path(path).parent.is_dir():
            return None
        source = f"{name} from {FOLDER}" if in_folder else f"{name}_FILE"
        raise SetupError(f"cannot read {source}: {error}") from None


def secrets(name: str) -> list[bytes]:
    """A list for rotation: all are accepted, and the first is the one to use."""
    items = (secret(name) or "").replace("\n", ",").split(",")
    return [item.strip().encode() for item in items if item.strip()]


def strong_secrets(name: str, least: int = KEY_BYTES) -> list[bytes]:
    """The list, for a server: any one key is accepted, so none may be short enough to guess."""
    keys = secrets(name)
    for number, key in enumerate(keys, 1):
        if len(key) < least:
            split = f"a comma or a line break splits {name} into {len(keys)} keys, and key {number}"
            short = split if len(keys) > 1 else name
            raise SetupError(f"{short} is shorter than {least} bytes; make one with `openssl rand -hex 32`")
    return keys


def is_among(offered: bytes, keys: Sequence[bytes]) -> bool:
    found = False
    for key in keys:  # no early exit, so that the time does not tell which key matched
        found |= compare_digest(offered, key)
    return found
