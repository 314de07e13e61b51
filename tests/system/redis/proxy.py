"""A TCP proxy in front of Redis, whose links a test can freeze, cut or lead elsewhere."""

import re
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class RedisProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, redis):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"redis://127.0.0.1:{self.server_address[1]}"
        self.redis = redis  # where new connections go
        self.lose_reply_to = None  # the next command with these bytes runs, and then its connection is cut
        self.refuse = None  # a pattern: a connection that sends it is told so, and ended
        self.disguise = {}  # bytes in replies, and as many others to put in their place
        self._flowing = {}
        self._admitting = threading.Event()
        self._admitting.set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        for connection in list(self._flowing):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()

    @contextmanager
    def frozen(self):
        """Open connections stay open and carry nothing. What was sent on them arrives afterwards."""
        with self._shut(list(self._flowing.values())):
            yield

    def admitting_nobody(self):
        """New connections carry nothing."""
        return self._shut([self._admitting])

    @contextmanager
    def _shut(self, gates):
        for gate in gates:
            gate.clear()
        try:
            yield
        finally:
            for gate in gates:
                gate.set()

    def finish_request(self, client, address):
        self._admitting.wait()
        gate = self._flowing[client] = threading.Event()
        gate.set()
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.redis.port)) as upstream:
            self._carry(client, upstream, gate)
        del self._flowing[client]

    def _carry(self, client, upstream, gate):
        doomed = False
        while True:
            for source in select.select([client, upstream], [], [])[0]:
                data = source.recv(65536)
                gate.wait()
                if not data:
                    return
                if source is client and self.refuse and re.search(self.refuse, data):
                    client.sendall(b"-ERR refused by the proxy\r\n")
                    return
                if source is client:
                    doomed = bool(self.lose_reply_to) and self.lose_reply_to in data
                    upstream.sendall(data)
                elif doomed and not data.startswith(b"-NOSCRIPT"):
                    self.lose_reply_to = None
                    return
                else:
                    for real, shown in self.disguise.items():
                        data = data.replace(real, shown)
                    client.sendall(data)
