"""Checking that an error is a problem document."""

import json

from .events import Refused


def problem(answer):
    """The status and code of an httpx response or a `Refused`, once its form has been checked."""
    if isinstance(answer, Refused):
        status, body = answer.status, answer.body
    else:
        status, body = answer.status_code, answer.content
    assert answer.headers.get("content-type") == "application/problem+json", (status, body[:200])
    document = json.loads(body)
    assert document["status"] == status
    assert document["detail"]
    return status, document["code"]
