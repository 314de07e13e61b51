"""What both servers are started with."""

from msgspec import Struct

from .config import Config
from .log.address import RedisAddress


class Settings(Struct, frozen=True):
    config: Config
    bind: tuple[str, int]
    redis: RedisAddress
    prefix: str
    partitions: int | None
    workers: int
    fast_lane: bool
    metrics_bind: tuple[str, int] | None = None
    blobs: str | None = None
