"""Two stacks with different numbers of partitions, and a terminal that moves channels between them."""

import pytest

from tests.support import API_KEY, RULES, Stack
from tests.support.terminal import Terminal

CONFIG = f"""{RULES}
[[channels]]
match = "week:*"
subscribe = "anyone"
keep_for = "1w"

[[channels]]
match = "plain:*"

[limits]
message_bytes = "2MiB"

[[locations]]
path = "/pub/{{channel}}"
protocol = "push-stream"
role = "publisher"
allow = ["127.0.0.1"]

[[locations]]
path = "/off/{{channel}}"
protocol = "push-stream"
role = "publisher"
allow = ["127.0.0.1"]
store_messages = false

[[locations]]
path = "/poll/{{channel}}"
protocol = "push-stream"
role = "subscriber"
transports = "polling"
"""


class Mover(Terminal):
    def export(self, stack, *words, blobs=True, **options):
        return self.run("export", *flags_of(stack, blobs), *words, **options).encode()

    def import_(self, stack, export, *words, blobs=True, status=0):
        """What it says on standard error."""
        with self.start("import", *flags_of(stack, blobs), *words) as child:
            said = child.communicate(export, 60)[1].decode()
        assert child.returncode == status and "Traceback" not in said, said
        return said

    def move(self, old, new, channel, **options):
        return self.import_(new, self.export(old, "--channel", channel), **options)


def flags_of(stack, blobs=True):
    return ["--redis", stack.redis.url, *(["--blobs", stack.folder / "blobs"] if blobs else [])]


def stack_in(folder, *flags):
    return Stack(folder, config=CONFIG, flags=["--blobs", folder / "blobs", *flags])


@pytest.fixture(scope="package")
def stacks(tmp_path_factory):
    with (
        stack_in(tmp_path_factory.mktemp("old")) as old,
        stack_in(tmp_path_factory.mktemp("new"), "--partitions", 5) as new,
    ):
        yield old, new


@pytest.fixture
def old(stacks, watch):
    return watch(stacks[0])


@pytest.fixture
def new(stacks, watch):
    return watch(stacks[1])


@pytest.fixture
def mover(stacks, tmp_path):
    return Mover(tmp_path, {"TAILRACE_WRITER": stacks[0].writer.url, "TAILRACE_API_KEY": API_KEY})
