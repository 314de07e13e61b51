"""The tests' one TCP proxy. It carries bytes to a real server, and misbehaves when a test tells it to.

`Proxy` knows no protocol. A subclass that does overrides `on_request` and `on_reply`: see `proxies.py`.
"""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from .ports import free_port

_CHUNK_BYTES = 64 * 1024  # also of each socket's receive buffer, so that a stall soon reaches the sender


class HangUp(Exception):
    """Raised by a hook, to end the connection."""


class Connection:
    """A client's socket and ours to the server. A hook may keep attributes of its own here."""

    def __init__(self, client, server):
        self.client, self.server = client, server
        self.flowing = threading.Event()
        self.flowing.set()
        self.silent = set()  # the sockets whose bytes, and whose closing, are passed on no more
        self.abandoned = False  # the client has closed it, and the server has not been told

    def answer(self, data):
        """Answer in the server's place, and end the connection."""
        self.client.sendall(data)
        self.client.shutdown(socket.SHUT_WR)
        while self.client.recv(_CHUNK_BYTES):  # closing with a request unread would reset the connection
            pass
        raise HangUp

    def cut(self):
        for end in self.client, self.server:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self.flowing.set()


class Proxy(socketserver.ThreadingTCPServer):
    """Serves from threads until its `with` block ends. `target` has a `port`, and may be replaced."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, target):
        self.target, self.port = target, free_port()
        self.url = f"{urlsplit(getattr(target, 'url', '')).scheme or 'http'}://127.0.0.1:{self.port}"
        self._connections = set()
        self._refusing = False
        self._admitting = threading.Event()
        self._admitting.set()
        super().__init__(("127.0.0.1", self.port), None)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.cut()

    def on_request(self, connection, data):
        """What to send the server for these bytes of the client's."""
        return data

    def on_reply(self, connection, data):
        """What to send the client for these bytes of the server's."""
        return data

    def cut(self):
        """End every open connection."""
        for connection in list(self._connections):
            connection.cut()

    def cut_abandoned(self):
        """A server would find that these are dead, if the proxy did not acknowledge its bytes."""
        for connection in list(self._connections):
            if connection.abandoned:
                connection.cut()

    def silence(self):
        """Open connections carry nothing ever again and never close, as when a NAT forgets them."""
        for connection in list(self._connections):
            connection.silent |= {connection.client, connection.server}

    def lose_replies(self):
        """Open connections carry requests, but no answers."""
        for connection in list(self._connections):
            connection.silent.add(connection.server)

    def stalled(self):
        """In this block, open connections carry nothing. What was sent on them arrives afterwards."""
        return _shut([connection.flowing for connection in list(self._connections)])

    def admitting_nobody(self):
        """In this block, new connections carry nothing. What was sent on them arrives afterwards."""
        return _shut([self._admitting])

    @contextmanager
    def refusing(self):
        """End every open connection, and in this block each new one."""
        self._refusing = True
        self.cut()
        try:
            yield
        finally:
            self._refusing = False

    def finish_request(self, client, address):
        self._admitting.wait()
        with suppress(OSError), socket.socket() as server:
            for end in client, server:
                end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _CHUNK_BYTES)
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            server.connect(("127.0.0.1", self.target.port))
            self._connections.add(connection := Connection(client, server))
            if self._refusing:
                connection.cut()
            backwards = connection, server, client, self.on_reply
            (replies := threading.Thread(target=_carry, args=backwards, daemon=True)).start()
            _carry(connection, client, server, self.on_request)
            connection.abandoned = client in connection.silent
            replies.join()
            self._connections.remove(connection)


def _carry(connection, source, sink, hook):
    with suppress(OSError, HangUp):
        while data := source.recv(_CHUNK_BYTES):
            connection.flowing.wait()
            if source not in connection.silent:
                data = hook(connection, data)
                # What the sink sent before it closed may still be on its way, so its reader cuts.
                with suppress(OSError):
                    sink.sendall(data)
    connection.flowing.wait()
    if source not in connection.silent:
        connection.cut()


@contextmanager
def _shut(gates):
    for gate in gates:
        gate.clear()
    try:
        yield
    finally:
        for gate in gates:
            gate.set()
