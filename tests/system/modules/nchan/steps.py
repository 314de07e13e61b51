"""What the scripts share."""

import json

EVENTS = {"Accept": "text/event-stream"}
META = {"Sec-WebSocket-Protocol": "ws+meta.nchan"}
JSON = {"Accept": "text/json"}
STREAMS = {"events": EVENTS, "chunked": {"TE": "chunked"}, "multipart": {"Accept": "multipart/mixed"}}


def publish(c, channel, *bodies, headers=None, at="/pub?id="):
    """Without comparing the answers. Returns the IDs."""
    answers = [c.ask(None, "POST", at + channel, JSON | (headers or {}), body) for body in bodies]
    assert all(answer.status in (201, 202) for answer in answers), [answer.body for answer in answers]
    return [json.loads(answer.body)["last_message_id"] for answer in answers]


def info(c, channel):
    answer = c.ask(None, "GET", f"/pub?id={channel}", JSON)
    return json.loads(answer.body) if answer.status == 200 else {"subscribers": 0, "messages": 0}


def await_subscribers(c, channel, count):
    c.until(lambda: info(c, channel)["subscribers"] == count, f"{count} subscribers of {channel}")


def after(answer):
    """The headers with which a browser asks for what follows a poll's answer."""
    return {"If-Modified-Since": answer.headers.get("last-modified"), "If-None-Match": answer.headers["etag"]}


def poll(c, step, target, count, headers=None):
    """`count` polls, each after the one before."""
    for number in range(count):
        headers = after(c.ask(step and f"{step} {number}", "GET", target, headers))
    return headers
