"""Refusals: every error that a client can be told, with its stable code and HTTP status."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Protocol

import msgspec

STATUS = {
    "bad_request": 400,
    "bad_channel": 400,
    "bad_cursor": 400,
    "bad_parameter": 400,
    "bad_json": 400,
    "bad_event": 400,
    "bad_key": 400,
    "bad_command": 400,
    "too_deep": 400,
    "too_many_channels": 400,
    "unauthorized": 401,
    "token_expired": 401,
    "token_revoked": 401,
    "forbidden": 403,
    "banned": 403,
    "locked": 403,
    "no_rule": 404,
    "not_found": 404,
    "method_not_allowed": 405,
    "request_timeout": 408,
    "already_subscribed": 409,
    "not_subscribed": 409,
    "too_late": 409,
    "too_large": 413,
    "url_too_long": 414,
    "unsupported_encoding": 415,
    "key_reused": 422,
    "rejected": 422,
    "upgrade_required": 426,
    "rate_limited": 429,
    "headers_too_large": 431,
    "internal": 500,
    "unavailable": 503,
    "busy": 503,
    "storage_full": 507,
}


class Problem(Exception):
    """A request that cannot be served. `detail` names the cause and is shown to the client."""

    def __init__(self, code: str, detail: str, *, retry_after: int | None = None) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.status = STATUS[code]
        self.retry_after = 1 if retry_after is None and self.status == 503 else retry_after

    def fields(self) -> dict[str, object]:
        fields: dict[str, object] = {"code": self.code, "detail": self.detail, "status": self.status}
        if self.retry_after is not None:
            fields["retry_after"] = self.retry_after
        return fields

    def document(self) -> bytes:
        """The RFC 9457 form."""
        return msgspec.json.encode(
            {"type": "about:blank", "title": HTTPStatus(self.status).phrase, **self.fields()}
        )


class _Task(Protocol):
    def add_done_callback(self, callback: Callable[[object], None], /) -> None: ...


class NotYet(Exception):
    """The request must be tried again when a task, such as a fetch of keys, has ended."""

    def __init__(self, until: _Task) -> None:
        self.until = until


class SetupError(Exception):
    """The operator's mistake: a process prints it and does not start."""


def quoted(text: str) -> str:
    """A client's text, shortened and escaped for an error message."""
    return repr(text) if len(text) <= 80 else repr(text[:80]) + "..."
