"""Realtime pub/sub with history. This package exports the Python client, which loads no server code."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tailrace.client import *  # noqa: F403
else:
    # The client is imported on first use, since httpx would take most of the time of `tailrace --help`.
    def __getattr__(name: str) -> object:
        return getattr(import_module("tailrace.client"), name)

    def __dir__() -> list[str]:
        return [*globals(), *__getattr__("__all__")]
