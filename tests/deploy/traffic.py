"""Publishers that retry under their keys, and a subscriber that resumes on each transport."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager, suppress
from itertools import count

from tests.support import TRANSPORTS, Ended, Refused, Sse, bearer, eventually, problem, route, token, unique


class Traffic:
    def __init__(self, edge, writer):
        self.edge, self.writer, self.channel = edge, writer, unique("load")
        self.token = token(subscribe=[self.channel], publish=[self.channel])
        self.acknowledged = {}  # data by ID
        self.seen = {kind.name: [] for kind in TRANSPORTS}
        self.resumes = Counter()
        self._publishing = True

    @asynccontextmanager
    async def flowing(self):
        """On leaving, every subscriber must have exactly what was acknowledged, in order."""
        async with asyncio.TaskGroup() as tasks:
            readers = [tasks.create_task(self._read(kind(self.edge))) for kind in TRANSPORTS]
            publishers = [
                tasks.create_task(self._publish("backend", self.writer, {})),
                tasks.create_task(self._publish("client", self.edge, bearer(self.token))),
            ]
            await self.moves()
            yield self
            await self.moves()
            self._publishing = False
            await asyncio.gather(*publishers)
            await self._reaches(len(self.acknowledged))
            for reader in readers:
                reader.cancel()
        expected = sorted(self.acknowledged.items(), key=lambda item: int(item[0].split("-")[1]))
        assert self.seen == dict.fromkeys(self.seen, expected)

    async def moves(self):
        """Wait until every subscriber has some messages that are not yet published."""
        await self._reaches(len(self.acknowledged) + 10)

    async def _reaches(self, total):
        await eventually(lambda: min(map(len, self.seen.values())) >= total, f"{total} messages", 60)

    async def _publish(self, name, server, headers):
        async with server.client() as client:
            for data in (f"{name} {n}" for n in count()):
                while True:
                    await asyncio.sleep(0.05)
                    keyed = headers | {"Idempotency-Key": data}
                    response = await client.post(route("publish", self.channel), json=data, headers=keyed)
                    if response.is_success:
                        break
                    assert problem(response)[0] == 503
                assert self.acknowledged.setdefault(response.json()["id"], data) == data, "an ID was reused"
                if not self._publishing:
                    return

    async def _read(self, transport):
        seen = self.seen[transport.name]
        while True:
            target = transport.target(self.channel, after=seen[-1][0] if seen else "0", token=self.token)
            try:
                with suppress(Ended):
                    async with transport.open(target) as events:
                        while True:
                            event = await events.next(None)
                            if event.type not in ("subscribed", "error"):
                                assert event.type == "message", event
                                seen.append((event.id, event.data))
            except Refused as refused:
                assert refused.status == 503 and not isinstance(transport, Sse), (transport.name, refused)
            self.resumes[transport.name] += 1
            await asyncio.sleep(0.2)
