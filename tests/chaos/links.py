"""A TCP proxy on loopback, whose connections can be cut, stalled, or made to lose what they carry."""

import asyncio
import socket
from contextlib import asynccontextmanager, suppress

from tests.support import free_port

_BUFFER_BYTES = 16 * 1024  # small, so that a stall soon reaches the sender


class _End(asyncio.Protocol):
    """One of a proxied connection's two sockets."""

    def __init__(self, link, peer=None):
        self.link, self.peer = link, peer
        self.faces_server = peer is not None
        self.holds = set()  # reasons not to read
        self.silent = False

    def connection_made(self, transport):
        self.transport = transport
        self.link.ends.add(self)
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * _BUFFER_BYTES)
        if self.faces_server:
            self.peer.peer = self
            for data in self.peer.early:  # in the same step, or later bytes could overtake them
                self.peer.data_received(data)
        elif self.link.state == "cut":
            transport.abort()
        else:
            self.early = []
            self._dialling = asyncio.create_task(self._dial())
        if self.link.state == "stalled":
            asyncio.get_running_loop().call_soon(self._join_stall)

    def _join_stall(self):
        if self.link.state == "stalled":
            self.hold("stalled")

    async def _dial(self):
        loop = asyncio.get_running_loop()
        try:
            await loop.create_connection(lambda: _End(self.link, self), "127.0.0.1", self.link.target)
        except OSError:
            self.transport.abort()
        else:
            if self.transport.is_closing():
                self.peer.transport.close()

    def data_received(self, data):
        if self.peer is None:
            self.early.append(data)
        elif not (self.silent or self.peer.transport.is_closing()):
            self.peer.transport.write(data)

    def hold(self, reason):
        self.holds.add(reason)
        if not self.transport.is_closing():
            self.transport.pause_reading()

    def release(self, reason):
        self.holds.discard(reason)
        if not (self.holds or self.transport.is_closing()):
            self.transport.resume_reading()

    def pause_writing(self):
        self.peer.hold("full")

    def resume_writing(self):
        self.peer.release("full")

    def connection_lost(self, _):
        self.link.ends.discard(self)
        if self.peer is not None and not self.silent:
            self.peer.transport.close()


class Link:
    """Listens on `port` while `open`, and passes connections on to the port `target`."""

    def __init__(self, target):
        self.target, self.port = target, free_port()
        self.ends = set()
        self.state = "up"

    @asynccontextmanager
    async def open(self):
        server = await asyncio.get_running_loop().create_server(lambda: _End(self), "127.0.0.1", self.port)
        try:
            yield self
        finally:
            server.close()
            self._abort()

    def _abort(self):
        for end in list(self.ends):
            with suppress(OSError):
                end.transport.abort()

    async def cut(self, seconds):
        """Reset every connection, and new ones for a while."""
        self.state = "cut"
        self._abort()
        await asyncio.sleep(seconds)
        self.state = "up"

    async def stall(self, seconds):
        """Carry nothing for a while, and then everything: also requests whose sender has given up."""
        self.state = "stalled"
        for end in self.ends:
            end.hold("stalled")
        await asyncio.sleep(seconds)
        self.state = "up"
        for end in self.ends:
            end.release("stalled")

    async def lose_replies(self, seconds):
        """Let requests through but no answers, and then reset every connection."""
        for end in self.ends:
            end.silent = end.silent or end.faces_server
        await asyncio.sleep(seconds / 4)
        self._abort()

    async def go_silent(self, seconds):
        """Today's connections carry nothing ever again and never close, as when a NAT forgets them."""
        for end in self.ends:
            end.silent = True
        await asyncio.sleep(seconds)
