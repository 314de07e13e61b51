"""Bytes to text, however it was saved: PowerShell writes UTF-16, and Notepad a byte order mark and CRLF."""

import json

BOM = "\ufeff".encode()  # files that were joined together bring one each, so a line may start with it


def encoding_of(data: bytes) -> str:
    """What the byte order mark of `data` says: "utf-16" or "utf-8-sig", and "utf-8" if there is none."""
    # Given any other number of bytes than three, `json` would also guess from where the zero bytes are.
    return json.detect_encoding(data[:3].ljust(3))


def decode(data: bytes) -> str:
    """A file's text, with every line ending in LF. Raises UnicodeDecodeError."""
    return data.decode(encoding_of(data)).replace("\r\n", "\n").replace("\r", "\n")
