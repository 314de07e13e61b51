"""What permessage-deflate saves on the wire, and what it costs the edge."""

import json
import socket
import zlib
from io import BufferedReader
from itertools import islice

from loadtest.bench.meter import Figures
from loadtest.bench.pairs import compare
from loadtest.bench.prose import comments
from loadtest.bench.servers import OFFER, RunError, Stack
from loadtest.bench.works import scaled, warm_up

_RSV1 = 0x40


def _frame(reader: BufferedReader) -> tuple[int, bytes]:
    """The next frame's size on the wire, and its text."""
    flags, length = reader.read(2)
    extra = {126: 2, 127: 8}.get(length, 0)
    payload = reader.read(int.from_bytes(reader.read(extra)) if extra else length)
    text = zlib.decompressobj(-15).decompress(payload + b"\0\0\xff\xff") if flags & _RSV1 else payload
    return 2 + extra + len(payload), text


class _Audience:
    """One channel's subscribers. Every audience is sent the same comments."""

    def __init__(self, stack: Stack, channel: str, clients: int, offer: str) -> None:
        self.sizes: list[int] = []
        self._stack, self._channel, self._comments = stack, channel, comments()
        self._readers = [self._subscribe(offer) for _ in range(clients)]

    def _subscribe(self, offer: str) -> BufferedReader:
        stack = self._stack
        connection = stack.enter_context(socket.create_connection(("127.0.0.1", stack.sub_port), 30))
        connection.sendall(f"{stack.request(self._channel)[:-2]}{offer}\r\n".encode())
        reader = stack.enter_context(connection.makefile("rb"))
        while reader.readline().strip():
            pass
        if b"subscribed" not in _frame(reader)[1]:
            raise RunError("a subscriber was refused")
        return reader

    def deliver(self, messages: int) -> float:
        """The edge's µs for each delivery."""
        stack, before = self._stack, self._stack.cpu_us()
        for comment in islice(self._comments, messages):
            item = comment | {"channel": self._channel}
            stack.call(stack.pub_port, "/v1/publish", json.dumps([item]).encode())
            for reader in self._readers:
                size, text = _frame(reader)
                while b'"type":"ping"' in text:
                    size, text = _frame(reader)
                if comment["data"]["text"].encode() not in text:
                    raise RunError("a comment arrived changed, or out of order")
            self.sizes.append(size)
        return stack.cpu_since(before, messages * len(self._readers), "delivery")["server_us_per_delivery"]


def deflate(stack: Stack, scale: float) -> Figures:
    stack.start()
    warm_up(stack)

    def audiences(name: str, clients: int, messages: int) -> Figures:
        offers = {"plain": "", "deflated": OFFER}
        sides = {side: _Audience(stack, f"{name}-{side[0]}", clients, each) for side, each in offers.items()}
        figures = compare(name, sides, lambda each, _: each.deliver(messages), scaled(8, scale, 2))
        return figures | {f"bytes_{side}": sum(each.sizes) / len(each.sizes) for side, each in sides.items()}

    # The bytes are those of the small audiences, which get more comments.
    return audiences("many", scaled(1000, scale), 5) | audiences("few", 10, scaled(30, scale, 5))
