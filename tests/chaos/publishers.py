"""Publishers that retry each message under its idempotency key, anywhere, until it is acknowledged.

A publisher with no keys sends each message once, so a second copy can only come from a server's own retry.
"""

import asyncio
from itertools import count

from msgspec.json import decode, encode

from tests.support import API_KEY, bearer

from .http import SILENCE_SECONDS, Surprise, connect
from .records import Ack, parse_id
from .subscribers import PASSING, websocket

_REPEATS = 0.05  # the share that is sent again although it was acknowledged
_MOST_AT_ONCE = {"single": 1, "batch": 80, "post": 1, "command": 5}
# The modules' publishers have no keys. The third way, "nchan_post", goes to a subscribers' location.
LOCATIONS = {
    "nchan_pub": 'protocol = "nchan"\nrole = "publisher"\n',
    "push_pub": 'protocol = "push-stream"\nrole = "publisher"\n',
}
ON_WRITERS = ("single", "batch", *LOCATIONS)


class Publisher:
    """`way` names a method. Those in ON_WRITERS need writers' `ports`, and the others edges'."""

    def __init__(self, run, name, way, ports, keyed):
        self._run, self._name, self._way, self._ports, self._keyed = run, name, way, ports, keyed
        self._random = run.random(name)
        self._numbers = count()
        self.waiting = []  # items that have no answer yet

    async def publish(self):
        while True:
            try:
                await getattr(self, f"_{self._way}")(self._random.choice(self._ports))
            except PASSING:
                if self._keyed:
                    self._run.counts["retried publishes"] += len(self.waiting)
                else:
                    self._give_up(list(self.waiting))
            except Surprise as surprise:
                self._run.records.surprises.append(str(surprise))
                self.waiting = []
            await asyncio.sleep(self._random.uniform(0, 0.3))

    def _give_up(self, items):
        self._run.counts["keyless publishes given up"] += len(items)
        for item in items:
            self.waiting.remove(item)

    async def _items(self):
        if not self.waiting:
            await asyncio.sleep(self._random.uniform(0, 0.2))
            await self._run.stormy.wait()
            self.waiting = [
                self._item() for _ in range(self._random.randint(1, _MOST_AT_ONCE.get(self._way, 10)))
            ]
        return list(self.waiting)

    def _item(self):
        key = f"{self._name}.{next(self._numbers)}"
        padding = " " * (8000 if self._random.random() < 0.02 else 0)  # to fill sockets and pages
        item = {"channel": self._run.pick_channel(self._random), "data": key + padding}
        return {**item, "key": key} if self._keyed else item

    def _answered(self, item, answer):
        if "id" in answer:
            ack = Ack(answer["id"] and parse_id(answer["id"]), item["data"].rstrip())
            self._run.records.channels[item["channel"]].acks.append(ack)
            self._run.counts["keyless publishes acknowledged"] += not self._keyed
            if not self._keyed or self._random.random() > _REPEATS:
                self.waiting.remove(item)
        elif answer.get("error", answer).get("status") != 503:
            raise Surprise(f"{self._name}: {answer}")
        elif self._keyed:
            raise ConnectionError("unavailable")
        else:
            self._give_up([item])

    async def _single(self, port, credential=API_KEY):
        async with connect(port) as http:
            for _ in range(50):
                [item] = await self._items()
                headers = bearer(credential) | ({"Idempotency-Key": item["key"]} if self._keyed else {})
                body = await http.request(
                    "POST", f"/v1/publish/{item['channel']}", headers, encode(item["data"])
                )
                self._answered(item, decode(body))

    async def _post(self, port):
        await self._single(port, credential=None)

    async def _at_location(self, port, location, credential):
        async with connect(port) as http:
            for _ in range(50):
                for item in await self._items():
                    target, headers = f"/{location}/{item['channel']}", bearer(credential)
                    await http.request("POST", target, headers, item["data"].encode())
                    self._answered(item, {"id": None})
                    self._run.counts[f"publishes by {self._way}"] += 1

    async def _nchan_pub(self, port):
        await self._at_location(port, self._way, API_KEY)

    _push_pub = _nchan_pub

    async def _nchan_post(self, port):
        await self._at_location(port, "nchan_ws", None)

    async def _batch(self, port):
        async with connect(port) as http:
            for _ in range(50):
                items = await self._items()
                body = await http.request("POST", "/v1/publish", bearer(API_KEY), encode(items))
                for item, result in zip(items, decode(body)["results"], strict=True):
                    self._answered(item, result)

    async def _command(self, port):
        async with websocket(port, "/v1/ws", self._random.choice([None, "deflate"])) as socket:
            for _ in range(50):
                items = dict(enumerate(await self._items()))
                for ref, item in items.items():
                    await socket.send(encode({"op": "publish", "ref": ref, **item}), text=True)
                async with asyncio.timeout(SILENCE_SECONDS):
                    while items:
                        reply = decode(await socket.recv())
                        if reply["type"] != "ping":
                            self._answered(items.pop(reply["ref"]), reply)
