"""Fixtures over real processes.

`stack` is shared, so a test keeps to its own channels there. One that stops a server, flushes Redis or
needs other settings calls `build_stack`. Async tests carry `pytest.mark.anyio`.
"""

import gc
import signal
import sys
from contextlib import ExitStack

import pytest
from hypothesis.internal.conjecture import providers

from .support import LANES, POSTERS, TRANSPORTS, Sse, Stack, WebSocket, unique

pytest.register_assert_rewrite(
    "tests.support.witnesses",
    "tests.support.both",
    "tests.support.both_asleep",
    "tests.support.model_firehose",
)

_STACKS = pytest.StashKey[list]()


def pytest_configure():
    sys.dont_write_bytecode = False  # or each worker of each run rewrites the asserts of every test module
    # Hypothesis draws on the constants of loaded modules, so a seed's examples would vary with other tests.
    providers.is_local_module_file = lambda _: False
    # Servers are in sessions of their own, so only our teardown can end them.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Under nohup or `&` these are ignored, which the commands under test would inherit, unlike a handler.
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What collecting builds lasts for the whole run, so the garbage collector need never look at it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for stack in item.stash.get(_STACKS, []):
            for process in stack.processes:
                if process.log_path.exists():
                    report.sections.append((str(process.log_path), process.log[-3000:]))
    return report


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=LANES)
def lane(request):
    return request.param


@pytest.fixture(scope="session")
def running_stacks():
    stacks = {}
    yield stacks
    for stack in stacks.values():
        stack.close()


@pytest.fixture(scope="module", autouse=True)
def shared_stack(running_stacks, tmp_path_factory):
    """Returns the one stack with these `Stack` options, starting it on first use.

    An idle stack takes a hundredth of a core, so a stack ends with the first module that has no use for it.
    """
    used = set()

    def get(**options):
        used.add(key := repr(sorted(options.items())))
        if key not in running_stacks:
            running_stacks[key] = Stack(tmp_path_factory.mktemp("stack"), **options)
        return running_stacks[key]

    yield get
    for key in running_stacks.keys() - used:
        running_stacks.pop(key).close()


@pytest.fixture
def watch(request):
    """Call it with a shared stack: a death or a traceback there then fails the test."""
    read = {}

    def watch(stack):
        request.node.stash.setdefault(_STACKS, []).append(stack)
        read.update({process: len(process.log) for process in stack.processes})
        return stack

    yield watch
    for process, start in read.items():
        assert process.running, f"{process.log_path.stem} died"
        assert "Traceback" not in process.log[start:]


@pytest.fixture
def stack(watch, shared_stack, lane):
    """Redis, a writer and two edges, on each lane."""
    return watch(shared_stack(lane=lane, edges=2))


@pytest.fixture
def build_stack(request, tmp_path_factory):
    """Starts a `Stack` for this test alone."""
    with ExitStack() as cleanup:

        def build(**options):
            stack = cleanup.enter_context(Stack(tmp_path_factory.mktemp("stack"), **options))
            request.node.stash.setdefault(_STACKS, []).append(stack)
            return stack

        yield build


@pytest.fixture(params=TRANSPORTS, ids=lambda kind: kind.name)
def transport_class(request):
    """Each transport, to be called with an edge."""
    return request.param


@pytest.fixture
def transport(stack, transport_class):
    """Each transport, to the shared stack's first edge."""
    return transport_class(stack.edge)


@pytest.fixture(params=POSTERS, ids=lambda kind: kind.name)
def poster_class(request):
    """Each way for a client to post, to be called with an edge."""
    return request.param


@pytest.fixture
def poster(stack, poster_class):
    return poster_class(stack.edge)


@pytest.fixture
def ws(stack):
    return WebSocket(stack.edge)


@pytest.fixture
def sse(stack):
    return Sse(stack.edge)


@pytest.fixture
def channel():
    """A new channel that anyone may subscribe to."""
    return unique()
