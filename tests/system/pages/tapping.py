"""Telling a page that came from memory from one that was read, by what an edge says to Redis."""

import threading
from contextlib import contextmanager

from tests.support import eventually, route
from tests.support.proxy import Proxy


class Tap(Proxy):
    def __init__(self, redis):
        self.reads = 0  # of pages, other than those that go forward
        self.held = 0  # replies that have had to wait
        self._gates = {"doorbell": threading.Event(), "pages": threading.Event()}
        for gate in self._gates.values():
            gate.set()
        super().__init__(redis)

    def on_request(self, connection, data):
        if b"$5\r\nBLOCK\r\n" in data or b"SSUBSCRIBE" in data:
            connection.kind = "doorbell"  # or notices, which bring the same news
        elif reads := data.count(b"$4\r\npage\r\n"):
            connection.kind = "pages"
            self.reads += reads
        return data

    def on_reply(self, connection, data):
        if (gate := self._gates.get(getattr(connection, "kind", None))) and not gate.is_set():
            self.held += 1
            gate.wait()
        return data

    @contextmanager
    def holding(self, kind):
        """In this block, Redis's replies on the connections of one kind do not arrive."""
        self.held = 0
        self._gates[kind].clear()
        try:
            yield
        finally:
            self._gates[kind].set()

    def cut_doorbells(self):
        for connection in list(self._connections):
            if getattr(connection, "kind", None) == "doorbell":
                connection.cut()


async def page(server, channel, headers=None, **query):
    response = await server.request("GET", route("history", channel, **query), headers=headers)
    assert response.status_code == 200, response.text
    return response


async def from_memory(stack, channel, headers=None, **query):
    """Ask the first edge until it answers without a read."""

    async def unread():
        before = stack.tap.reads
        response = await page(stack.edge, channel, headers, **query)
        return stack.tap.reads == before and response

    return await eventually(unread, "a page from memory")


def data(response):
    return [message["data"] for message in response.json()["messages"]]
