"""An HTTP/1.1 client on one connection. With httpx, the clients would leave the servers no CPU."""

import asyncio
from contextlib import asynccontextmanager

import httptools

SILENCE_SECONDS = 4  # edges ping every second


class Surprise(Exception):
    """An answer that the protocol does not allow here."""


class Connection:
    def __init__(self, reader, writer):
        self._reader, self._writer = reader, writer

    def on_body(self, chunk):
        self._chunks.append(chunk)

    def on_header(self, name, value):
        self.headers[name.decode().lower()] = value.decode()

    def on_headers_complete(self):
        self._status = self._parser.get_status_code()

    def on_message_complete(self):
        self._complete = True

    async def stream(self, method, target, headers=None, body=b"", expected=(200, 201, 202)):
        """Yields the body in pieces. A 503 is a ConnectionError, since both mean "try again"."""
        fields = {"Host": "127.0.0.1", **(headers or {}), **({"Content-Length": len(body)} if body else {})}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self._parser = httptools.HttpResponseParser(self)
        self._chunks, self._status, self._complete, self.headers = [], None, False, {}
        self._writer.write(f"{method} {target} HTTP/1.1\r\n{head}\r\n".encode() + body)
        while not self._complete:
            async with asyncio.timeout(SILENCE_SECONDS):
                data = await self._reader.read(1 << 16)
            if not data:
                raise ConnectionError("closed")
            self._parser.feed_data(data)
            if self._status in expected:
                chunks, self._chunks = self._chunks, []
                yield b"".join(chunks)
        if self._status == 503:
            raise ConnectionError("unavailable")
        if self._status not in expected:
            raise Surprise(f"{method} {target}: {self._status} {b''.join(self._chunks)}")

    async def request(self, *request):
        return b"".join([chunk async for chunk in self.stream(*request)])


@asynccontextmanager
async def connect(port):
    async with asyncio.timeout(SILENCE_SECONDS):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        yield Connection(reader, writer)
    finally:
        writer.transport.abort()
