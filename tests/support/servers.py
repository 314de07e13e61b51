"""A writer or an edge, started through the command line as a user starts it."""

import json
import os
import sys

import httpx

from .ports import free_port
from .process import Process
from .tokens import API_KEY, EDGE_KEY, TOKEN_SECRET
from .waiting import PATIENCE


def tailrace(*words):
    """The command line that runs `tailrace WORDS` from the environment under test."""
    return [sys.executable, "-m", "tailrace", *map(str, words)]


def clean_environment(extra=None):
    """Our environment less the developer's own Tailrace settings. In `extra`, None unsets."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TAILRACE_")}
    return {name: value for name, value in (inherited | (extra or {})).items() if value is not None}


class Server(Process):
    """`role` is "edge" or "writer". A writer has the API key, and so do requests made to it here.

    An edge has the token secret, and both have the edge key. None in `env` takes one away.
    """

    def __init__(self, role, flags, *, log_path, env=None, port=None):
        port = port or free_port()
        is_writer = role == "writer"
        secrets = {"TAILRACE_API_KEY": API_KEY} if is_writer else {"TAILRACE_TOKEN_SECRET": TOKEN_SECRET}
        secrets["TAILRACE_EDGE_KEY"] = EDGE_KEY
        super().__init__(
            tailrace(role, "--bind", f"127.0.0.1:{port}", *flags),
            port=port,
            log_path=log_path,
            env=clean_environment(secrets | (env or {})),
        )
        self.url = f"http://127.0.0.1:{port}"
        self.ws_url = f"ws://127.0.0.1:{port}"
        self.headers = {"Authorization": f"Bearer {API_KEY}"} if is_writer else {}

    def is_ready(self):
        try:
            return httpx.get(f"{self.url}/readyz", trust_env=False, verify=False).status_code == 200
        except httpx.TransportError:
            return False

    def client(self, *, authorized=True):
        """An HTTP client for this server, to use with `async with`."""
        return httpx.AsyncClient(
            base_url=self.url,
            headers=self.headers if authorized else None,
            timeout=PATIENCE,
            trust_env=False,
            verify=False,  # there is no TLS here, and loading certificates takes longer than most tests
        )

    async def request(self, method, target, *, authorized=True, **options):
        """One request on a new connection, so that the fast lane has the first look at it."""
        async with self.client(authorized=authorized) as client:
            return await client.request(method, target, **options)

    def records(self):
        """The log as JSON objects. A line that is not JSON is an error."""
        return [json.loads(line) for line in self.log.splitlines()]
