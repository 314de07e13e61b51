"""Each test of the client runs twice: on `Client`, and on `AsyncClient` driven from another thread."""

import inspect
import os
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import pytest
from anyio.from_thread import start_blocking_portal

from tailrace import AsyncClient, AsyncSubscription, Client
from tests.support import API_KEY
from tests.support.launching import NO_CERTIFICATES
from tests.support.proxies import HttpProxy


class Blocking:
    """Gives an async client, subscription or iterator the blocking one's shape."""

    def __init__(self, portal, inner):
        self._portal, self._inner = portal, inner

    def __getattr__(self, name):
        member = getattr(self._inner, name)
        return partial(self._call, member) if callable(member) else member

    def _call(self, method, *args, **options):
        async def run():
            result = method(*args, **options)
            return await result if inspect.isawaitable(result) else result

        result = self._portal.call(run)
        wrap = isinstance(result, AsyncClient | AsyncSubscription) or inspect.isasyncgen(result)
        return Blocking(self._portal, result) if wrap else result

    def __enter__(self):
        return self._call(self._inner.__aenter__)

    def __exit__(self, *exception):
        self._call(self._inner.__aexit__, *exception)

    def __iter__(self):
        return self

    def __next__(self):
        if (item := self._call(anext, self._inner, None)) is None:
            raise StopIteration
        return item


@pytest.fixture
def lane():
    """The contract suite shows that the lanes are alike."""
    return "fast"


def _new(kind, options):
    with patch.dict(os.environ, NO_CERTIFICATES):
        return kind(**options)


@pytest.fixture(params=["blocking", "async"])
def connect(request):
    with ExitStack() as cleanup:
        if request.param == "blocking":
            yield lambda **options: cleanup.enter_context(_new(Client, options))
            return
        portal = cleanup.enter_context(start_blocking_portal())
        cleanup.callback(portal.call, portal.stop, True)  # a failed test may leave a call waiting
        yield lambda **options: cleanup.enter_context(Blocking(portal, _new(AsyncClient, options)))


@pytest.fixture
def client(connect, stack):
    return connect(edge=stack.edge.url, writer=stack.writer.url, api_key=API_KEY)


@pytest.fixture
def edge_proxy(stack):
    with HttpProxy(stack.edge) as proxy:
        yield proxy


@pytest.fixture
def writer_proxy(stack):
    with HttpProxy(stack.writer) as proxy:
        yield proxy
