"""Building and driving fanout.c, and refusing a run in which a message went wrong."""

import atexit
import json
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from loadtest.bench.servers import AUTHORIZATION, LOAD_CORE, RunError, Stack, program

Figures = dict[str, float]
SMALL = 131  # bytes in an ordinary message


@cache
def binary() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="tailrace-meter-"))
    atexit.register(shutil.rmtree, folder)
    subprocess.run(
        [program("gcc"), "-O2", "-o", folder / "fanout", Path(__file__).with_name("fanout.c")], check=True
    )
    return folder / "fanout"


class Meter:
    """One load process. Its channels are `prefix` followed by 0, 1, 2 and so on."""

    def __init__(
        self,
        stack: Stack,
        prefix: str,
        requests: list[str],
        channels: int = 1,
        source: int = 1,
        polls: bool = False,
    ) -> None:
        file = stack.folder / f"{prefix}-{source}.requests"
        file.write_bytes("".join(f"{request}\0" for request in requests).encode())
        publisher = (stack.pub_port, stack.publish_path + prefix, AUTHORIZATION)
        arguments = (stack.sub_port, *publisher, channels, source, "" if polls else stack.ready_text, file)
        self.process = stack.spawn(LOAD_CORE, binary(), *arguments, piped=True)

    def tell(self, command: str) -> None:
        print(command, file=self.process.stdin, flush=True)

    def answer(self) -> Figures:
        assert self.process.stdout
        figures: Figures = json.loads(self.process.stdout.readline() or '{"error": "the meter died"}')
        if "error" in figures:
            raise RunError(figures["error"])
        if figures["missing"] or figures["disordered"]:
            raise RunError(f"{figures['missing']} missing, {figures['disordered']} repeated or out of order")
        return figures

    def ask(self, command: str) -> Figures:
        self.tell(command)
        return self.answer()

    def connect(self, in_flight: int = 64) -> Figures:
        return self.ask(f"connect {in_flight}")

    def publish(self, messages: int, rate: float, size: int = SMALL, churn: int = 0) -> Figures:
        return self.ask(f"publish {messages} {rate} {size} {churn}")

    def idle(self, seconds: float) -> Figures:
        return self.ask(f"idle {round(seconds * 1000)}")

    def close(self) -> None:
        self.process.communicate()
