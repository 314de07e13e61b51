"""What the client raises, and which answer from a server means which."""

import httpx
import msgspec

_TEMPORARY_STATUSES = frozenset({408, 429, 500, 502, 503, 504})


class TailraceError(Exception):
    """The base of the client's errors. Raised itself for an answer that did not come from Tailrace."""


class Refused(TailraceError):
    """The server said no, and would say so again. `code` is stable; `detail` names the cause."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(status, code, detail)
        self.status = status
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.detail} ({self.code})"


class Unavailable(TailraceError):
    """A temporary fault outlasted `retry_for`. A publish may or may not have been stored."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class BadWebhook(TailraceError):
    """A request that Tailrace did not sign, or signed too long ago. Answer it with 401."""


class Problem(msgspec.Struct):
    """The body of a refusal."""

    status: int
    code: str
    detail: str = ""

    def error(self, retry_after: float = 0) -> Refused | Unavailable:
        refused = Refused(self.status, self.code, self.detail)
        return Unavailable(str(refused), retry_after) if self.status in _TEMPORARY_STATUSES else refused


def error_for(response: httpx.Response) -> TailraceError:
    """The error for an answer, already read, that is not the one we asked for."""
    wait = response.headers.get("retry-after", "")
    retry_after = float(wait) if wait.isdecimal() else 0
    try:
        return msgspec.json.decode(response.content, type=Problem).error(retry_after)
    except (msgspec.DecodeError, ValueError):
        answer = f"{origin(response.url)} answered {response.status_code} {response.reason_phrase}".strip()
        if response.status_code in _TEMPORARY_STATUSES or response.is_server_error:
            return Unavailable(answer, retry_after)
        return TailraceError(f"{answer}, and not as Tailrace would")


def origin(url: httpx.URL) -> str:
    """The part of `url` that is safe to show: no password, no query."""
    return f"{url.scheme}://{url.netloc.decode()}"
