"""Real Redis, writer and edge processes for tests, and the clients that talk to them.

Most tests need only the fixtures in `tests/conftest.py`.
"""

from .checkout import CHECKOUT
from .events import Ended, Event, Refused
from .every_transport import STREAMS, TRANSPORTS
from .iframes import Iframe
from .launching import clean_environment, run, start, tailrace
from .ports import free_port
from .posters import POSTERS, HttpPoster, WebSocketPoster
from .problems import problem
from .process import Process
from .programs import require
from .raw_http import RawHttp
from .redis_server import RedisServer
from .servers import Server
from .site import Site
from .stack import LANES, RULES, Stack, unique
from .tokens import API_KEY, EDGE_KEY, TOKEN_SECRET, bearer, token
from .transports import Poll, Sse, WebSocket, route
from .waiting import PATIENCE, eventually, wait_until

__all__ = [
    "API_KEY",
    "CHECKOUT",
    "EDGE_KEY",
    "LANES",
    "PATIENCE",
    "POSTERS",
    "RULES",
    "STREAMS",
    "TOKEN_SECRET",
    "TRANSPORTS",
    "Ended",
    "Event",
    "HttpPoster",
    "Iframe",
    "Poll",
    "Process",
    "RawHttp",
    "RedisServer",
    "Refused",
    "Server",
    "Site",
    "Sse",
    "Stack",
    "WebSocket",
    "WebSocketPoster",
    "bearer",
    "clean_environment",
    "eventually",
    "free_port",
    "problem",
    "require",
    "route",
    "run",
    "start",
    "tailrace",
    "token",
    "unique",
    "wait_until",
]
