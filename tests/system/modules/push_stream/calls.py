"""What the scripts have in common."""

import json
import re
from urllib.parse import quote

STREAMS = ("sub", "ev", "ws")
POLLS = ("lp", "poll")
EPOCH = "Thu, 01 Jan 1970 00:00:00 GMT"
LAST = "THE-END"  # a stream is read as far as this text, which shows that nothing else came before it


def publish(client, channel, *texts, headers=None):
    for text in texts:
        assert client.ask(None, "POST", f"/pub?id={channel}", headers, text).status == 200


def delete(client, channel, text=None):
    assert client.ask(None, "DELETE", f"/pub?id={channel}", None, text).status == 200


def await_subscribers(client, channel, count):
    def counted():
        answer = client.ask(None, "GET", f"/stats?id={channel}")
        return answer.status == 200 and json.loads(answer.body)["subscribers"] == count

    client.until(counted, f"{count} subscribers of {channel}")


def await_text(client, target, headers, text):
    """A publisher may have its answer a moment before an edge that follows the channel has the message."""
    client.until(lambda: text.encode() in client.ask(None, "GET", target, headers).body, text)


def subscribe(client, step, target, headers=None):
    """Open what `target` serves. A poll is read to its end."""
    if re.match(r"(/\w+)?/ws\b", target):
        return client.websocket(step, target, headers)
    if re.match(r"(/\w+)?/(lp|poll)\b", target):
        return client.ask(step, "GET", target, headers)
    return client.stream(step, target, headers)


def read_to(exchange, text=LAST):
    """Read a stream or a WebSocket as far as `text`. A poll has been read already."""
    if exchange.status == 101:
        while text.encode() not in bytes(exchange.frame().data):
            pass
    elif exchange.socket.fileno() >= 0:
        exchange.read(text.encode())
    return exchange


def read_all(exchange):
    """Read until the server ends the subscription."""
    if exchange.status == 101:
        while exchange.frame():
            pass
    else:
        exchange.finish()
    return exchange.hang_up()


def positions(client, channels):
    """The time and tag of each stored message, as a subscriber is given them."""
    body = client.ask(None, "GET", f"/poll/{channels}", {"If-Modified-Since": EPOCH}).body.decode()
    return [(time, tag) for tag, time in re.findall(r'"tag":"(\d+)","time":"([^"]+)"', body)]


def in_headers(position):
    return {"If-Modified-Since": position[0], "If-None-Match": position[1]}


def in_query(position):
    return f"time={quote(position[0])}&tag={position[1]}"


def after(answer):
    """The headers that continue from a poll's answer."""
    return in_headers((answer.headers["last-modified"], answer.headers["etag"]))
