"""The proxy with faults that need to know the protocol: HTTP's and Redis's."""

import re

from .proxy import HangUp, Proxy

LOSE_ANSWER = "lose the answer"


def canned(status, body=b"<h1>Not Tailrace</h1>", content_type="text/html"):
    headers = f"HTTP/1.1 {status} X\r\nContent-Type: {content_type}\r\nContent-Length: {len(body)}\r\n"
    return headers.encode() + b"Connection: close\r\n\r\n" + body


class HttpProxy(Proxy):
    """Each new connection takes the next of `faults`: a `canned` answer, or LOSE_ANSWER."""

    def __init__(self, server):
        self.faults = []
        self.requests = []  # the first bytes of each connection
        super().__init__(server)

    def on_request(self, connection, data):
        if not hasattr(connection, "fault"):
            self.requests.append(data)
            connection.fault = self.faults.pop(0) if self.faults else None
            if isinstance(connection.fault, bytes):
                connection.answer(connection.fault)
        return data

    def on_reply(self, connection, data):
        if getattr(connection, "fault", None) == LOSE_ANSWER:
            raise HangUp
        return data


class RedisProxy(Proxy):
    def __init__(self, redis):
        self.lose_reply_to = None  # the next command with these bytes runs, and then its connection is cut
        self.refuse = None  # a pattern: a connection that sends it is told so, and ended
        self.disguise = {}  # bytes in replies, and as many others to put in their place
        super().__init__(redis)

    def on_request(self, connection, data):
        if self.refuse and re.search(self.refuse, data):
            connection.answer(b"-ERR refused by the proxy\r\n")
        connection.doomed = bool(self.lose_reply_to) and self.lose_reply_to in data
        return data

    def on_reply(self, connection, data):
        if getattr(connection, "doomed", False) and not data.startswith(b"-NOSCRIPT"):
            self.lose_reply_to = None
            raise HangUp
        for real, shown in self.disguise.items():
            data = data.replace(real, shown)
        return data
