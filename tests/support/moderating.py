"""What a moderator asks of a writer. Senders go in the path, escaped whole."""

import json
import time
from urllib.parse import quote

import httpx
import pytest

from .problems import problem
from .stack import unique
from .tokens import token
from .transports import route


def someone():
    """A sender that no other test bans or revokes."""
    return unique("sender")


def fresh_token(sender, **claims):
    """It allows everything, and has an `iat`."""
    return token(sub=sender, **{"subscribe": ["*"], "publish": ["*"], "iat": int(time.time())} | claims)


def about(name, sender, **query):
    return route(f"{name}/{quote(sender, safe='')}", **query)


async def _done(stack, method, target, **options):
    response = await stack.writer.request(method, target, **options)
    assert response.status_code == 204, response.text


async def ban(stack, sender, terms=None):
    await _done(stack, "PUT", about("bans", sender), json=terms)


async def unban(stack, sender):
    await _done(stack, "DELETE", about("bans", sender))


async def lock(stack, channel, method="PUT"):
    await _done(stack, method, route("locks", channel))


async def revoke(stack, sender):
    await _done(stack, "POST", about("revocations", sender))


async def publish_as(stack, sender, channels, **fields):
    """A message in the sender's name to each of `channels`, numbered from 0. Returns the IDs."""
    items = [{"channel": name, "data": n, "sender": sender} | fields for n, name in enumerate(channels)]
    response = await stack.writer.request("POST", "/v1/publish", json=items)
    return [result["id"] for result in response.json()["results"]]


def _lines(response):
    assert (response.status_code, response.headers["content-type"]) == (200, "application/x-ndjson")
    return [json.loads(line) for line in response.content.splitlines() if line]


async def messages_of(stack, sender, **query):
    return _lines(await stack.writer.request("GET", route("messages", sender=sender, **query)))


async def remove(stack, sender, **query):
    """Returns how many messages were retracted."""
    *progress, last = _lines(await stack.writer.request("DELETE", about("senders", sender, **query)))
    assert all(line.keys() == {"retracted", "channels"} for line in progress)
    assert last == {"done": True, "retracted": last["retracted"]}
    return last["retracted"]


async def cut_short(stack, method, target):
    """The lines of an answer that fails half way."""
    lines = []
    async with stack.writer.client() as client, client.stream(method, target) as response:
        assert response.status_code == 200
        with pytest.raises(httpx.RemoteProtocolError):
            async for line in response.aiter_lines():
                lines += [json.loads(line)] if line else []
    return lines


async def reads(edge, credential):
    """True, or the status and code of the refusal, for a channel that needs the token."""
    response = await edge.request("GET", route("history", unique("room"), token=credential))
    return response.is_success or problem(response)


async def refuses(edge, credential):
    return await reads(edge, credential) == (401, "token_revoked")
