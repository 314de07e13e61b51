"""Signing the writer's requests to a site, as Standard Webhooks specifies: to filters and to webhooks."""

from base64 import b64decode
from collections.abc import Sequence
from datetime import UTC, datetime

from standardwebhooks import Webhook

from tailrace_shared.config.secrets import KEY_BYTES
from tailrace_shared.model.problems import SetupError


def signing_key(secret: bytes) -> bytes:
    """Standard Webhooks secrets are base64, after an optional `whsec_`. Other text is the key itself."""
    text = secret.removeprefix(b"whsec_")
    try:
        key = b64decode(text + b"=" * (-len(text) % 4), validate=True)
    except ValueError:
        if text != secret:
            raise SetupError("TAILRACE_HOOK_SECRET starts with whsec_, so the rest must be base64") from None
        return secret
    if text != secret and len(key) < KEY_BYTES:
        raise SetupError(
            f"the base64 after whsec_ in TAILRACE_HOOK_SECRET holds fewer than {KEY_BYTES} bytes; "
            "make some with `openssl rand -base64 32`"
        )
    return key


def signed_headers(keys: Sequence[bytes], name: bytes, body: bytes) -> dict[bytes, bytes]:
    """The headers for a JSON `body`. `name` tells the receiver which requests are repeats."""
    name = b"msg_" + name
    headers = {b"content-type": b"application/json", b"webhook-id": name}
    if keys:  # each signs, so that a site can move to a new key when it likes
        now = datetime.now(UTC)
        signatures = " ".join(Webhook(key).sign(name.decode(), now, body.decode()) for key in keys)
        headers |= {b"webhook-timestamp": b"%d" % now.timestamp(), b"webhook-signature": signatures.encode()}
    return headers
