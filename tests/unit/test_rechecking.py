"""Rechecking a crowd, and the sessions that a reload catches half way in."""

import asyncio
import time

import pytest

from tailrace_edge.auth.access import Access
from tailrace_edge.auth.revocations import Revocations
from tailrace_edge.auth.tokens import Verifier
from tailrace_edge.hub.hub import Hub
from tailrace_edge.sessions import rechecking
from tailrace_edge.sessions.registry import Registry
from tailrace_edge.sessions.session import Session
from tailrace_shared.config.file import parse_config
from tailrace_shared.config.locations.changes import Lineage
from tailrace_shared.config.settings import InForce
from tailrace_shared.model.positions import NOW, Position

pytestmark = pytest.mark.anyio

OPEN = '[[channels]]\nmatch = "*"\nsubscribe = "anyone"\n'
CLOSED = '[[channels]]\nmatch = "private:*"\n' + OPEN


class Client(Session):
    fate = "opening"

    def opened(self, pages):
        self.fate = "subscribed"
        for subscriber, page in pages.items():
            self.registry.hub.fan_out.start(subscriber, page)

    def revoked(self, ended):
        self.fate = "unsubscribed"

    def dismiss(self, code, reason):
        self.fate = "told to retry"
        self.closed()


class Worker:
    def __init__(self):
        self.in_force = in_force = InForce(parse_config(OPEN))
        self.registry = Registry(Hub(time.monotonic, lambda feed: None, lambda: None, 2**20), None, 25)
        verifier = Verifier(in_force, None, None, None)
        access = Access(in_force, verifier, Revocations(), None)
        self.rechecker = rechecking.Rechecker(
            in_force, self.registry, access, verifier, Lineage(()), self.give_rule
        )

    def give_rule(self, feed, rule):
        feed.rule = rule

    def connect(self, channel):
        """It has passed its checks under the first config."""
        client = Client(self.registry, None)
        client.begin([(channel, parse_config(OPEN).rules.all[0], NOW)])
        return client

    async def reload(self, config):
        before, self.in_force.settings = self.in_force.settings, parse_config(config)
        await self.rechecker.reloaded(before)


async def test_clients_come_and_go_between_the_slices(monkeypatch):
    monkeypatch.setattr(rechecking, "SLICE_SECONDS", -1)
    worker = Worker()
    for channel in "news", "private:1":
        worker.connect(channel).closed()
        worker.registry.hub.feeds[channel.encode()].position = Position(1, 1)
    public, private = ([worker.connect(name) for _ in range(200)] for name in ("news", "private:1"))
    reloading, turns = asyncio.create_task(worker.reload(CLOSED)), 0
    while not reloading.done():
        await asyncio.sleep(0)
        if (turns := turns + 1) % 10 == 0:
            private.pop().closed()
            public.append(worker.connect("news"))
    await reloading
    assert turns > 300
    assert {each.fate for each in public} == {"subscribed"}
    assert {each.fate for each in private} == {"unsubscribed"}


async def test_a_client_that_is_half_way_in_gets_the_new_rules():
    worker = Worker()
    waiting = [worker.connect(name) for name in ("news", "private:1")]  # for their first read
    await worker.reload(CLOSED + "keep_messages = 3\n")
    late = [worker.connect(name) for name in ("other", "private:2")]
    assert [each.fate for each in waiting + late] == ["opening", "told to retry"] * 2
    assert [each.subscribers[0].feed.rule.keep_messages for each in (waiting[0], late[0])] == [3, 3]
