"""Connections are accepted in batches, and nothing that one of them does costs the others anything."""

import asyncio
import errno
import re
import socket
from contextlib import ExitStack

import pytest

from tailrace_shared.config.limits import Limits
from tailrace_shared.http.asgi.lane import AsgiLane
from tailrace_shared.http.response import Pending, Response
from tailrace_shared.http.routes import Route, Service
from tailrace_shared.http.serving.poller import Poller
from tailrace_shared.http.serving.server import HttpServer
from tailrace_shared.http.serving.sockets import Sockets
from tailrace_shared.process import listener
from tests.support.waiting import PATIENCE, eventually

pytestmark = [pytest.mark.anyio, pytest.mark.interpreter]


class Scarce(Poller):
    def add(self, fd, watched):
        if len(self.watched) == 2:
            raise OSError(errno.ENOSPC, "no more watches")
        super().add(fd, watched)


async def test_running_out_of_watches_closes_only_the_connection_that_met_it():
    service = Service([Route(b"GET", b"/v1/x", lambda _: Response(200))], Limits())
    server = HttpServer(AsgiLane(service, []), Sockets(poller := Scarce(), 60), fast_lane=True)
    with ExitStack() as cleanup:
        pairs = [[*map(cleanup.enter_context, socket.socketpair())] for _ in range(3)]
        for _, theirs in pairs[:2]:
            theirs.sendall(b"GET /v1/x HTTP/1.1\r\nHost: x\r\n\r\n")
        server.take([(ours, "peer") for ours, _ in pairs])
        for each in poller.watched.values():
            cleanup.callback(each.abort)
        answers = []
        for _, theirs in pairs:
            theirs.setblocking(False)
            answers.append(await asyncio.get_running_loop().sock_recv(theirs, 12))
    assert answers == [b"HTTP/1.1 200", b"HTTP/1.1 200", b""]


class Faulty:
    headers = b""

    def attach(self, sink, chunked):
        raise RuntimeError("a fault of ours")

    def closed(self, reason):
        pass


def echo(request):
    return Response(200, b"<%b%b>" % (request.rest, request.body))


def later(request):
    pending = Pending()
    asyncio.get_running_loop().call_soon(pending.resolve, echo(request))
    return pending


def ask(path, method=b"GET", body=b""):
    return b"%b %b HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%b" % (method, path, len(body), body)


@pytest.mark.parametrize("order", [list, reversed])
async def test_each_connection_of_a_batch_is_served_as_it_would_be_alone(order):
    post = ask(b"/v1/echo/a", b"POST", b"body")
    cases = [  # what comes with the connection, what comes after the batch, and the answers
        (ask(b"/v1/echo/b"), b"", [b"<b>"]),
        (b"", ask(b"/v1/echo/c"), [b"<c>"]),
        (post[:20], post[20:], [b"<abody>"]),
        (post[:-2], post[-2:], [b"<abody>"]),
        (b"\r\n" + post, b"", [b"<abody>"]),
        (ask(b"/v1/fault"), None, []),
        (ask(b"/v1/echo/d") + ask(b"/v1/later/e") + ask(b"/v1/echo/f"), b"", [b"<d>", b"<e>", b"<f>"]),
        (ask(b"/v1/later/g") + ask(b"/v1/echo/h"), b"", [b"<g>", b"<h>"]),
        (ask(b"/v1/none") + ask(b"/v1/echo/i"), b"", [b"1 404", b"<i>"]),
    ]
    routes = [
        Route(b"GET", b"/v1/echo", echo),
        Route(b"POST", b"/v1/echo", echo, admit=lambda _: 10),
        Route(b"GET", b"/v1/later", later),
        Route(b"GET", b"/v1/fault", lambda _: Faulty()),
    ]
    server = HttpServer(
        AsgiLane(Service(routes, Limits()), []), Sockets(poller := Poller(), 60), fast_lane=True
    )
    last = b"GET /v1/echo/z HTTP/1.0\r\nHost: x\r\n\r\n"
    with ExitStack() as cleanup:
        pairs = [[*map(cleanup.enter_context, socket.socketpair())] for _ in cases]
        for (_, theirs), (first, _, _) in zip(pairs, cases, strict=True):
            theirs.sendall(first)
        server.take([(ours, "peer") for ours, _ in order(pairs)])
        for each in poller.watched.values():
            cleanup.callback(each.abort)
        for (_, theirs), (_, then, expected) in zip(pairs, cases, strict=True):
            reader, writer = await asyncio.open_connection(sock=theirs)
            async with asyncio.timeout(PATIENCE):
                if then is not None:
                    writer.write(then)
                    for answer in expected:
                        assert re.findall(rb"<\w+>|1 404", await reader.readuntil(answer)) == [answer]
                    writer.write(last)
                assert re.findall(rb"<\w+>", await reader.read()) == ([] if then is None else [b"<z>"])
            writer.close()
            await writer.wait_closed()


@pytest.mark.parametrize("gathers", [True, False])
async def test_a_rush_is_gathered_only_while_that_pays(monkeypatch, gathers):
    monkeypatch.setattr(listener, "GATHER_SECONDS", 1e9)  # so that only the test ends a pause
    taken = []
    with ExitStack() as cleanup:
        port = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        port.setblocking(False)

        def take(accepted):
            taken.extend(cleanup.callback(raw.close) for raw, _ in accepted)

        async def connect(count):
            for _ in range(count):
                cleanup.enter_context(socket.create_connection(port.getsockname()))
            for _ in range(5):
                await asyncio.sleep(0)

        async def reaches(count):
            await eventually(lambda: len(taken) == count, f"{count} connections to be taken")

        cleanup.callback((acceptor := listener.Acceptor(port, take, 64, gathers)).close)
        await connect(listener.RUSH)
        await reaches(listener.RUSH)
        for count in (3, 1):  # a batch of one ends the gathering
            before = len(taken)
            await connect(count)
            if gathers:
                assert len(taken) == before
                acceptor._gather()
            await reaches(before + count)
        await connect(1)
        await reaches(listener.RUSH + 5)
