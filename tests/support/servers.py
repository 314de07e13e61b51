"""A writer or an edge, started through the command line as a user starts it."""

import json
import ssl
from contextlib import closing
from http.client import HTTPConnection, HTTPException

import httpx

from .launching import clean_environment, tailrace
from .ports import free_port
from .process import Process
from .tokens import API_KEY, EDGE_KEY, TOKEN_SECRET
from .waiting import PATIENCE

GRACE = 8  # seconds that the docs give a server to finish its requests, after the drain

# There is no TLS here, and httpx would build a context for every client.
_UNUSED_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Server(Process):
    """`role` is "edge" or "writer". A writer has the API key, and so do requests made to it here.

    An edge has the token secret, and both have the edge key. None in `env` takes one away.
    """

    def __init__(self, role, flags, *, log_path, env=None, port=None, fresh=False):
        port = port or free_port()
        is_writer = role == "writer"
        secrets = {"TAILRACE_API_KEY": API_KEY} if is_writer else {"TAILRACE_TOKEN_SECRET": TOKEN_SECRET}
        secrets["TAILRACE_EDGE_KEY"] = EDGE_KEY
        super().__init__(
            tailrace(role, "--bind", f"127.0.0.1:{port}", *flags),
            port=port,
            log_path=log_path,
            env=clean_environment(secrets | (env or {})),
            fresh=fresh,
        )
        self.url = f"http://127.0.0.1:{port}"
        self.ws_url = f"ws://127.0.0.1:{port}"
        self.headers = {"Authorization": f"Bearer {API_KEY}"} if is_writer else {}

    def is_ready(self):
        try:
            with closing(HTTPConnection("127.0.0.1", self.port, timeout=5)) as connection:
                connection.request("GET", "/readyz")
                return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False

    def client(self, *, authorized=True):
        """An HTTP client for this server, to use with `async with`."""
        return httpx.AsyncClient(
            base_url=self.url,
            headers=self.headers if authorized else None,
            timeout=PATIENCE,
            trust_env=False,
            verify=_UNUSED_TLS,
        )

    async def request(self, method, target, *, authorized=True, **options):
        """One request on a new connection, so that the fast lane has the first look at it."""
        async with self.client(authorized=authorized) as client:
            return await client.request(method, target, **options)

    def records(self):
        """The log as JSON objects. A line that is not JSON is an error."""
        return [json.loads(line) for line in self.log.splitlines()]
