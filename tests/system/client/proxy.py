"""A TCP proxy in front of a real server, which misbehaves when a test tells it to."""

import select
import socket
import socketserver
import threading
from contextlib import suppress

LOSE_ANSWER = "lose the answer"


def canned(status, body=b"<h1>Not Tailrace</h1>", content_type="text/html"):
    head = f"HTTP/1.1 {status} X\r\nContent-Type: {content_type}\r\nContent-Length: {len(body)}\r\n"
    return head.encode() + b"Connection: close\r\n\r\n" + body


class Proxy(socketserver.ThreadingTCPServer):
    """Each new connection takes the next of `faults`: a `canned` answer, or LOSE_ANSWER."""

    daemon_threads = True

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.faults = []
        self.requests = []  # the first bytes of each connection
        self._upstream = ("127.0.0.1", server.port)
        self._open = set()
        self._frozen = set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.cut()
        self.server_close()

    def cut(self):
        for connection in list(self._open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def freeze(self):
        """Open connections stay open, and carry nothing more."""
        self._frozen |= self._open

    def finish_request(self, client, address):
        self._open.add(client)
        with suppress(OSError):
            self._serve(client)
        self._open.discard(client)

    def _serve(self, client):
        request = client.recv(65536)
        self.requests.append(request)
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, bytes):
            client.sendall(fault)
            while client.recv(65536):  # closing with a body unread would reset the connection
                pass
            return
        with socket.create_connection(self._upstream) as upstream:
            upstream.sendall(request)
            while True:
                for source in select.select([client, upstream], [], [])[0]:
                    data = source.recv(65536)
                    if not data or (source is upstream and fault == LOSE_ANSWER):
                        return
                    if client not in self._frozen:
                        (client if source is upstream else upstream).sendall(data)
