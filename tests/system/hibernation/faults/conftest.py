"""Stacks whose writers reach Redis, and an S3 server, through gates."""

from contextlib import ExitStack

import pytest

from tests.support.blob_stores import Bucket, Folder, Seaweed

from .traps import Gate

pytest.register_assert_rewrite(f"{__package__}.threads")

# The job puts `due` channels to sleep within seconds. Others sleep when a test says so.
RULES = """
[[channels]]
match = "due:*"
subscribe = "anyone"
hibernate_after = "1s"

[[channels]]
match = "*"
subscribe = "anyone"
"""
GRACE = 4  # seconds


@pytest.fixture(scope="package")
def seaweed(tmp_path_factory):
    with Seaweed(tmp_path_factory.mktemp("seaweed")) as server:
        yield server


@pytest.fixture
def gated(request, build_stack, tmp_path):
    """Builds a stack with a `place`, the `traps` that are set, and its `redis_gates` and `store_gates`."""
    stacks = []
    with ExitStack() as gates:

        def build(kind="folder", *, writers=2, grace=GRACE, config=RULES):
            place = Bucket(request.getfixturevalue("seaweed")) if kind == "s3" else Folder(tmp_path / "blobs")
            stacks.append(stack := build_stack(writers=0, edges=0, config=config, **place.options))
            stack.place, stack.traps, stack.redis_gates, stack.store_gates = place, [], [], []
            stack.gate = lambda target: gates.enter_context(Gate(target, stack.traps))
            for _ in range(writers):
                add(stack, stack.add_writer, "--blob-grace", grace)
            add(stack, stack.add_edge)
            for server in *stack.writers, stack.edge:
                server.wait_ready()
            return stack

        def add(stack, start, *flags):
            own, env = [stack.gate(stack.redis)], {}
            if isinstance(stack.place, Bucket):
                own.append(stack.gate(stack.place.server))
                env["AWS_ENDPOINT_URL"] = own[1].url
            server = start("--redis", own[0].url, *flags, env=env, wait=False)
            for gate, peers in zip(own, (stack.redis_gates, stack.store_gates), strict=False):
                gate.client = server
                peers.append(gate)

        yield build
        for stack in stacks:
            stack.close()
            for server in *stack.writers, *stack.edges:
                assert "Traceback" not in server.log
