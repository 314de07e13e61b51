"""What a script talks through. It sends bytes as they are given, and writes down all that comes back.

Each call takes the name of its step, under which the answer is kept; with None, nothing is kept.
"""

import hashlib
import socket
from contextlib import ExitStack, suppress

import h11
from websockets.frames import Frame, Opcode
from websockets.streams import StreamReader

from ..raw_streams import HANDSHAKE
from ..waiting import wait_until

_OF_THE_SERVER = {"date", "server"}  # every answer differs in these, and no client of the modules reads them
_LONGEST = 4000  # a longer text is kept as its digest


class Client(ExitStack):
    """One script's. `port_of(target)` picks the server, and `site` is the application that it calls."""

    def __init__(self, name, port_of, mask, site, patience):
        super().__init__()
        self.name, self.port_of, self.site, self.patience = name, port_of, site, patience
        self.answers = {}
        self._mask = mask

    def note(self, step, value):
        """Keep anything else that both servers should agree on."""
        if step is None:
            return
        key = f"{self.name}/{step}"
        assert key not in self.answers, f"two steps are named {step}"
        text = self._mask(key, value.decode("latin-1") if isinstance(value, bytes) else str(value))
        if len(text) > _LONGEST:
            text = f"{len(text)} bytes, SHA-256 {hashlib.sha256(text.encode()).hexdigest()}"
        self.answers[key] = text

    def send(self, step, method, target, headers=None, body=None, version="1.1"):
        """Send a request on a new connection, and read nothing yet. A header of None is left out."""
        body = body.encode() if isinstance(body, str) else body
        length = {} if body is None else {"Content-Length": len(body)}
        fields = {"Host": "localhost"} | length | (headers or {})
        lines = [f"{name}: {value}" for name, value in fields.items() if value is not None]
        address = "127.0.0.1", self.port_of(target)
        connection = self.enter_context(socket.create_connection(address, timeout=self.patience))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        head = "\r\n".join([f"{method} {target} HTTP/{version}", *lines, "", ""])
        with suppress(ConnectionError):  # a server may refuse a body, and close, before it has all of it
            connection.sendall(head.encode() + (body or b""))
        return Exchange(self, step, method, connection)

    def ask(self, step, method, target, headers=None, body=None, **options):
        """A request and its whole answer."""
        return self.send(step, method, target, headers, body, **options).finish()

    def stream(self, step, target, headers=None, **options):
        """A GET, read as far as the end of the answer's head."""
        return self.send(step, "GET", target, headers, **options).head()

    def websocket(self, step, target, headers=None):
        """A handshake. If it is refused, the whole answer is read."""
        exchange = self.stream(step, target, HANDSHAKE | (headers or {}))
        return exchange if exchange.status == 101 else exchange.finish()

    def until(self, condition, what):
        return wait_until(condition, what, self.patience)


class Exchange:
    """One connection. `status`, `headers` (in lower case) and `body` hold what has been read, unmasked."""

    def __init__(self, client, step, method, connection):
        self.status, self.headers, self.body, self.chunks = None, {}, b"", []
        self.socket = connection
        self._client, self._step, self._reads, self._noted = client, step, 0, 0
        self._frames = StreamReader()
        self._parser = h11.Connection(h11.CLIENT)
        offer = [("Host", "localhost"), ("Upgrade", "websocket")]  # so that h11 accepts a 101
        self._parser.send(h11.Request(method=method, target="/", headers=offer))
        self._parser.send(h11.EndOfMessage())

    def head(self):
        """Read the status and headers. Of `Content-Length`, which h11 checks, only its presence is kept."""
        if self.status is not None:
            return self
        while (event := self._event()).status_code == 100:
            pass
        self.status = event.status_code
        self._note("status", self.status)
        for name, value in ((name.decode(), value.decode("latin-1")) for name, value in event.headers):
            self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value
        for name, value in self.headers.items():
            if name not in _OF_THE_SERVER:
                self._note(f"header {name}", "<length>" if name == "content-length" else value)
        if self.status == 101:
            self._frames.feed_data(self._parser.trailing_data[0])
        return self

    def read(self, until):
        """The body's next bytes, up to and including `until`."""
        self.head()
        while (at := self.body.find(until, self._noted)) < 0:
            assert self._more(), f"{self._step} ended before {until!r}, with {self.body[self._noted :]!r}"
        data, self._noted = self.body[self._noted : at + len(until)], at + len(until)
        self._note_next("read", data)
        return data

    def finish(self):
        """Read the rest of the answer."""
        self.head()
        assert self.status != 101, f"{self._step} became a WebSocket"
        while self._more():
            pass
        self._note("body", self.body[self._noted :])
        return self.hang_up()

    def hang_up(self):
        self.socket.close()
        return self

    def write(self, payload, opcode=None, fin=True):
        """Send a WebSocket frame: by default, text for a str and binary for bytes."""
        if opcode is None:
            opcode = Opcode.TEXT if isinstance(payload, str) else Opcode.BINARY
        data = payload.encode() if isinstance(payload, str) else payload
        self.socket.sendall(Frame(opcode, data, fin).serialize(mask=True))
        return self

    def frame(self):
        """The next WebSocket frame, or None if the connection has ended."""
        assert self.status == 101, f"{self._step} was answered {self.status}"
        parsing = Frame.parse(self._frames.read_exact, mask=False)
        try:
            while next(parsing) is None and (data := self._receive()):
                self._frames.feed_data(data)
        except StopIteration as done:
            frame = done.value
        else:
            return self._note_next("frame", "closed without a frame")
        data = bytes(frame.data)
        if frame.opcode is Opcode.CLOSE and data:
            data = b"%d %b" % (int.from_bytes(data[:2]), data[2:])
        self._note_next("frame", b"%b %b" % (frame.opcode.name.lower().encode(), data))
        return frame

    def frames(self, count):
        return [self.frame() for _ in range(count)]

    def _more(self):
        if not isinstance(event := self._event(), h11.Data):
            return False
        self.body += event.data
        if event.chunk_start:
            self.chunks.append(b"")
        if self.chunks:
            self.chunks[-1] += event.data
        return True

    def _event(self):
        while (event := self._parser.next_event()) is h11.NEED_DATA:
            self._parser.receive_data(self._receive())
        return event

    def _receive(self):
        try:
            return self.socket.recv(1 << 20)
        except ConnectionResetError:
            return b""
        except TimeoutError:
            raise TimeoutError(
                f"{self._step} went silent after {self.body[self._noted :][-300:]!r}"
            ) from None

    def _note_next(self, kind, value):
        self._reads += 1
        self._note(f"{kind} {self._reads}", value)

    def _note(self, part, value):
        self._client.note(self._step and f"{self._step}/{part}", value)
