"""A real Redis (or Valkey) in a folder of its own."""

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .ports import free_port
from .process import Process
from .programs import redis_program


class RedisServer(Process):
    """With `persist`, `restart()` keeps every acknowledged write; without, it loses everything."""

    def __init__(self, folder, *, persist=False, flags=()):
        folder.mkdir(parents=True, exist_ok=True)
        port = free_port()
        command = [redis_program(), "--bind", "127.0.0.1", "--port", port, "--dir", folder, "--save", ""]
        if persist:
            command += ["--appendonly", "yes", "--appendfsync", "always"]
        super().__init__([*command, *flags], port=port, log_path=folder / "redis.log")
        self.url = f"redis://127.0.0.1:{port}"

    def call(self, *command):
        """Run one command, on a connection of its own so that restarts do not matter."""
        with redis.Redis("127.0.0.1", self.port, retry=Retry(NoBackoff(), 0), protocol=2) as client:
            return client.execute_command(*command)

    def is_ready(self):
        try:
            return self.call("PING")
        except redis.AuthenticationError:
            return True
        except (redis.ConnectionError, redis.TimeoutError):
            return False
