"""HTTP/1.1 written by hand, for what a client library would refuse to send. h11 judges the answers."""

import socket

import h11
import httpx

from .waiting import PATIENCE


class RawHttp:
    """One blocking connection to `server`."""

    def __init__(self, server):
        self.socket = socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._headers = {"Host": "localhost", **server.headers}
        self._unread = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def request(self, method, target, headers=None, body=None):
        """The bytes of a request, for `send`."""
        length = {} if body is None else {"Content-Length": len(body)}
        fields = [f"{name}: {value}" for name, value in (self._headers | length | (headers or {})).items()]
        return "\r\n".join([f"{method} {target} HTTP/1.1", *fields, "", ""]).encode() + (body or b"")

    def send(self, data):
        self.socket.sendall(data)

    def response(self, method="GET"):
        """The next response, which may be a 100."""
        parser = h11.Connection(h11.CLIENT)
        parser.send(h11.Request(method=method, target="/", headers=[("Host", "localhost")]))
        if self._unread:
            parser.receive_data(self._unread)
        head, body = None, b""
        while True:
            match event := parser.next_event():
                case h11.NEED_DATA:
                    parser.receive_data(self.socket.recv(65536))
                case h11.Response():
                    head = event
                case h11.Data():
                    body += event.data
                case _:
                    head = head or event
                    self._unread = parser.trailing_data[0]
                    return httpx.Response(head.status_code, headers=list(head.headers), content=body)

    def read_until(self, marker):
        """Bytes as they come, up to and including `marker`."""
        while marker not in self._unread:
            chunk = self.socket.recv(65536)
            assert chunk, f"closed before {marker!r}, after {self._unread!r}"
            self._unread += chunk
        before, _, self._unread = self._unread.partition(marker)
        return before + marker

    def is_closed(self):
        """Whether the server closes the connection without saying more."""
        try:
            return not self._unread and self.socket.recv(1) == b""
        except ConnectionResetError:
            return True
