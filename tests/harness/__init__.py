"""Real Redis, writer and edge processes for tests, and the clients that talk to them.

Most tests need only the fixtures in `tests/conftest.py`.
"""

from .ports import free_port
from .problems import problem
from .process import Process
from .programs import require
from .raw_http import RawHttp
from .redis_server import RedisServer
from .servers import API_KEY, Server, clean_environment, tailrace
from .stack import LANES, RULES, Stack, unique
from .transports import TRANSPORTS, Ended, Event, Refused, Sse, WebSocket, route
from .waiting import PATIENCE, eventually, wait_until

__all__ = [
    "API_KEY",
    "LANES",
    "PATIENCE",
    "RULES",
    "TRANSPORTS",
    "Ended",
    "Event",
    "Process",
    "RawHttp",
    "RedisServer",
    "Refused",
    "Server",
    "Sse",
    "Stack",
    "WebSocket",
    "clean_environment",
    "eventually",
    "free_port",
    "problem",
    "require",
    "route",
    "tailrace",
    "unique",
    "wait_until",
]
