"""Nchan's transports, as its own clients speak them. Each gives its messages as (ID, body)."""

import re
from contextlib import asynccontextmanager
from email.utils import parsedate_to_datetime

import anyio
import httpx
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from tests.support import PATIENCE, eventually
from tests.support.endless import Body

EVENTSOURCE = {"Accept": "text/event-stream"}
MULTIPART = {"Accept": "multipart/mixed"}


async def publish(stack, channel, *bodies, content_type="text/plain"):
    for body in bodies:
        response = await stack.post(channel, content=body, headers={"Content-Type": content_type})
        assert response.status_code == 201, response.text


async def has_subscribers(stack, channel, count=1):
    async def counted():
        return (await stack.info(channel))["subscribers"] == count

    await eventually(counted, f"{count} subscribers")


def id_in(headers):
    return f"{parsedate_to_datetime(headers['last-modified']).timestamp():.0f}:{headers['etag']}"


def echo(response):
    return {"If-Modified-Since": response.headers["last-modified"], "If-None-Match": response.headers["etag"]}


@asynccontextmanager
async def stream(edge, path, headers=None):
    async with edge.client() as client, client.stream("GET", path, headers=headers) as response:
        assert response.status_code == 200
        yield Body(response)


def socket(edge, path, **options):
    return connect(edge.ws_url + path, proxy=None, max_size=None, open_timeout=PATIENCE, **options)


async def frame(websocket):
    with anyio.fail_after(PATIENCE):
        return await websocket.recv()


async def closing(websocket):
    with pytest.raises(ConnectionClosed) as closed:
        await frame(websocket)
    return closed.value.rcvd.code, closed.value.rcvd.reason


def _resuming(path, id):
    return str(httpx.URL(path, params={"last_event_id": id} if id else None))


@asynccontextmanager
async def longpoll(edge, path, id=None):
    headers = {"Etag": id} if id else {}

    async def take():
        response = await client.get(path, headers=headers)
        assert response.status_code == 200
        headers.update(echo(response))
        return id_in(response.headers), response.content

    async with edge.client() as client:
        yield take


@asynccontextmanager
async def eventsource(edge, path, id=None):
    async def take():
        event = (await body.until(b"\n\n")).decode()
        data = "\n".join(re.findall(r"^data: (.*)", event, re.MULTILINE))
        return re.match(r"id: (.*)", event)[1], data.encode()

    async with stream(edge, path, EVENTSOURCE | ({"Last-Event-ID": id} if id else {})) as body:
        assert await body.until(b"\n\n") == b": hi\n\n"
        yield take


@asynccontextmanager
async def websocket(edge, path, id=None):
    async def take():
        found = re.fullmatch(r"id: (.*)\n(?:content-type: .*\n)?\n((?s:.*))", await frame(connection))
        return found[1], found[2].encode()

    async with socket(edge, _resuming(path, id), subprotocols=["ws+meta.nchan"]) as connection:
        assert connection.subprotocol == "ws+meta.nchan"
        yield take


@asynccontextmanager
async def multipart(edge, path, id=None):
    async def take():
        head, _, data = (await body.until(b"\r\n" + boundary)).partition(b"\r\n\r\n")
        headers = httpx.Headers([line.split(b": ", 1) for line in head.split(b"\r\n")[1:]])
        return id_in(headers), data.removesuffix(b"\r\n" + boundary)

    async with stream(edge, path, MULTIPART | ({"If-None-Match": id} if id else {})) as body:
        boundary = b"--" + body.headers["content-type"].partition("boundary=")[2].encode()
        assert await body.until(boundary) == boundary
        yield take


WITH_IDS = (longpoll, eventsource, websocket, multipart)
