"""Those who write in threads: the backend, authors, and spammers who get banned. All retry under keys."""

import asyncio
from contextlib import suppress
from itertools import count

from msgspec.json import decode

from tests.support import API_KEY, bearer, token

from .http import Surprise, connect
from .journal import LARGE, comment
from .records import Ack, Ban, now, parse_id
from .subscribers import PASSING

REFUSALS = ("posts refused by a ban", "edits refused by a ban")
_SPAM = 8  # posts and edits from each of a spammer's connections, while its ban is on its way


class Refused(Exception):
    """An answer that faults or other actors can bring about. Its argument is the problem's code."""


class Commenters:
    """A `sender` of None is the backend, which uses the writers. A client uses the edges."""

    def __init__(self, run, writer_ports, edge_ports):
        self._run, self._records = run, run.records.threads
        self._writer_ports, self._edge_ports = writer_ports, edge_ports
        self._random, self._numbers = run.random("commenters"), count()
        self.busy = 0  # actors that are in the middle of something

    async def keep_doing(self, deed, mean_seconds, *arguments):
        while True:
            await asyncio.sleep(self._random.uniform(0, 2 * mean_seconds))
            await self._run.stormy.wait()
            self.busy += 1
            try:
                with suppress(Refused):
                    await deed(*arguments)
            except Surprise as surprise:
                self._run.records.surprises.append(str(surprise))
            self.busy -= 1

    async def comment(self, sender, recent, channels):
        """Post, or change one of the `recent` messages. Some of those are retracted, erased or trimmed."""
        random = self._random
        large, dice = random.random() < 0.1, random.random()
        if dice < 0.45 or not recent:
            channel = random.choice(channels)
            recent.append((channel, await self.post(sender, channel, large)))
        elif dice < 0.85:
            await self.edit(sender, *random.choice(recent[-8:]), large)
        else:
            await self.retract(sender, *random.choice(recent[-8:]))

    async def spam(self, channels):
        """Each spammer has a new name, since a delayed request to lift a ban could lift the next one."""
        sender = f"spammer{next(self._numbers)}"
        channel = self._random.choice(channels)
        first = await self.post(sender, channel)

        async def ban():
            await asyncio.sleep(self._random.uniform(0, 0.05))
            sent = now()
            await self._call(None, "PUT", f"/v1/bans/{sender}", b'{"match": "thread:*"}', "application/json")
            self._records.bans.append(Ban(sender, sent, now()))

        async def persist(what, deed):
            for left in reversed(range(_SPAM)):
                if not left:
                    await banning
                try:
                    await deed()
                except Refused as refusal:
                    if refusal.args == ("banned",):
                        self._run.counts[what] += 1
                        return

        banning = asyncio.create_task(ban())
        await asyncio.gather(
            banning,
            persist(REFUSALS[0], lambda: self.post(sender, channel)),
            persist(REFUSALS[1], lambda: self.edit(sender, channel, first)),
        )

    async def post(self, sender, channel, large=False):
        return await self._write(sender, "POST", f"/v1/publish/{channel}", channel, large)

    async def edit(self, sender, channel, target, large=False):
        await self._write(sender, "PUT", f"/v1/history/{channel}?id={target}", channel, large)

    async def retract(self, sender, channel, target):
        await self._call(sender, "DELETE", f"/v1/history/{channel}?id={target}")
        self._records.channels[channel].acks.append(Ack(None, f"retracts {target}"))

    async def erase(self, channel):
        await self._call(None, "DELETE", f"/v1/channels/{channel}")

    async def _write(self, sender, method, target, channel, large):
        text = comment(number := next(self._numbers))
        if sender:
            self._records.senders[text] = sender
        answer = await self._call(sender, method, target, text.ljust(large and LARGE + number).encode())
        self._records.channels[channel].acks.append(Ack(parse_id(answer["id"]), text))
        return answer["id"]

    async def _call(self, sender, method, target, body=b"", content_type="text/plain"):
        credential = token(sub=sender, publish=["thread:*"]) if sender else API_KEY
        headers = bearer(credential) | {"Idempotency-Key": next(self._numbers), "Content-Type": content_type}
        while True:
            with suppress(*PASSING):
                async with connect(
                    self._random.choice(self._edge_ports if sender else self._writer_ports)
                ) as http:
                    answer = await http.request(method, target, headers, body, (200, 201, 204, 403, 404))
                answer = decode(answer or b"{}")
                if "code" not in answer:
                    return answer
                is_due = answer["code"] == "banned" and sender.startswith("spammer")
                if is_due or (answer["code"] == "not_found" and "?id=" in target):
                    raise Refused(answer["code"])
                raise Surprise(f"{method} {target} by {sender}: {answer}")
            await asyncio.sleep(self._random.uniform(0, 0.3))
