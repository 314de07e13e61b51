"""The load test's options, and the choices that follow from them: which edge, which channel, which token."""

import math
import random
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable
from itertools import accumulate
from typing import Any
from urllib.parse import urlsplit

from tailrace import sign_token
from tailrace_shared.config.secrets import secrets

_TOKEN_SECONDS = 7 * 24 * 3600  # outlasts a run


def _number(kind: type[int] | type[float], least: float, most: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not least <= value <= most:
            what = "a whole number" if kind is int else "a number"
            raise ArgumentTypeError(f"{text!r} is not {what} from {least} to {most}")
        return value

    return parse


def _url(text: str) -> str:
    parts = urlsplit(text.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ArgumentTypeError(f"{text!r} is not an http:// or https:// URL")
    return parts.geturl().rstrip("/")


def _urls(text: str) -> str:
    return ",".join(_url(part) for part in text.strip(", ").split(","))


def add_options(parser: Any) -> None:
    def add(name: str, kind: Callable[[str], object], default: object, help: str, variable: str = "") -> None:
        variable = variable or "TAILRACE_LOAD_" + name.upper().replace("-", "_")
        help = f"{help} (default: {default})"
        parser.add_argument(f"--{name}", type=kind, default=default, env_var=variable, help=help)

    add("edges", _urls, "http://127.0.0.1:8080", "Edge URLs, with commas between", "TAILRACE_EDGES")
    add("writer", _url, "http://127.0.0.1:8081", "The writer's URL", "TAILRACE_WRITER")
    add("channel-prefix", str, "load:", "What the channels' names start with")
    add("channels", _number(int, 1, 1_000_000), 100, "How many channels")
    add("skew", _number(float, 0, 10), 1.0, "Zipf exponent of channel popularity; 0 is even")
    add("post-rate", _number(float, 0.01, 10_000), 5.0, "Messages a second from each poster")
    add("padding", _number(int, 0, 1_000_000), 100, "Bytes of text in each message")
    add("visit", _number(float, 0.1, 86_400), 20.0, "Mean seconds for which a page stays open")
    add("storm-every", _number(float, 0, 86_400), 60.0, "Seconds between reconnect storms; 0 for none")
    add("storm-pause", _number(float, 0, 3600), 1.0, "Seconds for which a storm keeps readers away")
    add("settle", _number(float, 0.1, 3600), 10.0, "Seconds that readers get to catch up at the end")
    # Not tied to their variables here: a master sends its options to the workers in the clear.
    for name, variable in ("--api-key", "TAILRACE_API_KEY"), ("--token-secret", "TAILRACE_TOKEN_SECRET"):
        parser.add_argument(name, default="", include_in_web_ui=False, help=f"Better set as {variable}")


def _secret(given: str, variable: str) -> str:
    return given or next((value.decode() for value in secrets(variable)), "")


class Settings:
    """One run's options, read when it starts, as the web UI or the master may have changed them."""

    def __init__(self, options: Namespace) -> None:
        self.edges: list[str] = [edge.strip().rstrip("/") for edge in options.edges.split(",")]
        self.writer: str = options.writer.rstrip("/")
        self.api_key = _secret(options.api_key, "TAILRACE_API_KEY")
        self.token_secret = _secret(options.token_secret, "TAILRACE_TOKEN_SECRET")
        self.post_rate = float(options.post_rate)
        self.padding = "x" * int(options.padding)
        self.visit = float(options.visit)
        self.storm_every = float(options.storm_every)
        self.storm_pause = float(options.storm_pause)
        self.settle = float(options.settle)
        self._prefix: str = options.channel_prefix
        self._ranks = range(1, int(options.channels) + 1)
        self._popularity = list(accumulate(rank ** -float(options.skew) for rank in self._ranks))

    def pick_edge(self) -> str:
        return random.choice(self.edges)

    def pick_channel(self) -> str:
        return f"{self._prefix}{random.choices(self._ranks, cum_weights=self._popularity)[0]}"

    def credentials(self, user: str) -> dict[str, str]:
        """The headers with which `user` reads and posts on an edge."""
        if not self.token_secret:
            return {}
        ours = f"{self._prefix}*"
        token = sign_token(
            self.token_secret, sub=user, subscribe=ours, publish=ours, expires_in=_TOKEN_SECONDS
        )
        return {"Authorization": f"Bearer {token}"}
