"""Bodies that come with a Content-Encoding, decoded within a limit."""

import zlib

from tailrace_shared.model.problems import Problem, quoted

HEADER = b"content-encoding"
# Files that were joined together are each a gzip member, and each member costs a copy of the rest.
MOST_MEMBERS = 64


def decoded(coding: bytes, body: bytes, most: int) -> bytes:
    """The body as it was before `coding`. No more than `most` bytes of it are ever unpacked."""
    names = [name for each in coding.lower().split(b",") if (name := each.strip()) not in (b"", b"identity")]
    if not names:
        return body
    if names not in ([b"gzip"], [b"x-gzip"]):
        detail = f"the Content-Encoding is {quoted(coding.decode('latin-1'))}; send gzip, or none"
        raise Problem("unsupported_encoding", detail)
    plain = bytearray()
    for _ in range(MOST_MEMBERS):
        member = zlib.decompressobj(16 + zlib.MAX_WBITS)
        try:
            plain += member.decompress(body, most + 1 - len(plain))
        except zlib.error as error:
            raise Problem("bad_request", f"the body is not valid gzip: {error}") from None
        if len(plain) > most:
            raise Problem("too_large", f"the body, once unpacked, is larger than the limit of {most} bytes")
        if not member.eof:
            raise Problem("bad_request", "the body is not valid gzip: it ends too soon")
        if not (body := member.unused_data):
            return bytes(plain)
    raise Problem("too_large", f"the body is made of more than {MOST_MEMBERS} gzip files; send one")
