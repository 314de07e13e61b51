"""A thread of comments that knows what it should hold, and what the store should no longer."""

import asyncio
import re
import uuid
from contextlib import AsyncExitStack, nullcontext, suppress

import httpx

from tests.support import Ended, Sse, clean_environment, eventually, route, run, tailrace, unique
from tests.support.sleeping import KEYS, asleep
from tests.support.stored_objects import plain_objects

TEXT = re.compile(r"<[0-9a-f]{32}>")
CHANGES = ("leave", "publish", "edit", "retract", "erase", "export")
_LARGE = 70_000  # bytes, for a blob


def _text():
    return f"<{uuid.uuid4().hex}>"


def _number(id):
    return int(id.partition("-")[2])


async def insist(server, method, target, **options):
    """As a backend does, with a key: again after each 503 or broken connection."""
    headers = {"Idempotency-Key": options.pop("key", None) or uuid.uuid4().hex}

    async def answered():
        with suppress(httpx.TransportError):
            response = await server.request(method, target, headers=headers, **options)
            return response.status_code != 503 and [response]

    [response] = await eventually(answered, f"an answer to {method} {target}", 60)
    assert response.is_success, response.text
    return response.content and response.json()


class Thread:
    """All are in one partition, so that they go to sleep together. `writer` takes the changes."""

    def __init__(self, stack, kind):
        self.stack, self.writer = stack, stack.writer
        self.name = next(n for n in iter(lambda: unique(kind), None) if KEYS.partition(n.encode()) == 0)
        self.shown, self.removed = {}, set()  # by ID, a message's text; and texts
        self.entries = 0
        self._erased_after = None

    async def fill(self, length=8):
        """With an edited, a retracted and a large message, so that it has notes and a blob."""
        texts = [_text() for _ in range(length)]
        ids = await self.stack.publish(self.name, [*texts[:-1], texts[-1].ljust(_LARGE)])
        self.shown, self.entries = dict(zip(ids, texts, strict=True)), length
        await self.edit(1)
        await self.retract(2)
        return self

    async def leave(self):
        pass

    async def publish(self, writer=None):
        text = _text()
        answer = await insist(writer or self.writer, "POST", route("publish", self.name), json=text)
        self.entries += 1
        if _number(answer["id"]) - 1 == self._erased_after:  # it overtook the erasure
            self.removed.add(text)
        else:
            self.shown[answer["id"]] = text

    async def edit(self, place=0):
        id, text = list(self.shown)[place], _text()
        await insist(self.writer, "PUT", route("history", self.name, id=id), json=text)
        self.removed.add(self.shown[id])
        self.shown[id], self.entries = text, self.entries + 1

    async def retract(self, place=-1):
        id = list(self.shown)[place]
        await insist(self.writer, "DELETE", route("history", self.name, id=id))
        self.removed.add(self.shown.pop(id))
        self.entries += 1

    async def erase(self):
        self._erased_after = self.entries
        await insist(self.writer, "DELETE", route("channels", self.name))
        self.removed |= set(self.shown.values())
        self.shown, self.entries = {}, self.entries + 1

    def exported(self, url):
        """The finished command, and the texts in its output."""
        options = self.stack.place.options
        words = "export", "--redis", url, *options["flags"], "--channel", self.name
        done = run(tailrace(*words), env=clean_environment(options.get("env", {})))
        return done, set(TEXT.findall(done.stdout))

    async def export(self):
        before = set(self.shown.values())  # a held publish may end meanwhile
        done, texts = await asyncio.to_thread(self.exported, self.stack.redis.url)
        assert done.returncode == 0, done.stderr
        assert before <= texts and not texts & self.removed

    def expected(self):
        return sorted(self.shown.items(), key=lambda each: _number(each[0]))

    async def history(self, server):
        """Each message's ID and text, and whether there was a gap."""
        messages, query, gap = [], {}, False
        while True:
            page = await insist(server, "GET", route("history", self.name, limit=1000, **query))
            messages[:0] = [(each["id"], each["data"].rstrip()) for each in page["messages"]]
            gap |= "gap" in page
            if not (page["more"] and page["messages"]):
                return messages, gap
            query = {"before": messages[0][0]}

    async def check(self):
        for server in self.stack.edge, self.writer:
            assert await self.history(server) == (self.expected(), False), self.name
        info = await insist(self.writer, "GET", route("channels", self.name))
        assert (info["messages"], _number(info["last_id"])) == (len(self.shown), self.entries), self.name

    async def check_replay(self, reopens=False):
        """A subscriber from the start gets every message, and no gap.

        An edge ends a stream that the store keeps from opening. With `reopens`, the subscriber comes back.
        """
        got, at, events = [], 0, None
        async with AsyncExitStack() as stream:
            while events is None:
                with suppress(Ended) if reopens else nullcontext():
                    subscribing = Sse(self.stack.edge).subscribe(self.name, after="0")
                    events = await stream.enter_async_context(subscribing)
            while at < self.entries:
                event = await events.next()
                assert event.type != "gap", event
                got += [(event.id, event.data.rstrip())] if event.type == "message" else []
                at = _number(event.id)
        assert got == self.expected(), self.name


def keep_awake(stack, threads):
    """As a subscriber would, until the marks are deleted. So all the threads become due at one moment."""
    marks = [KEYS.mark(thread.name.encode()) for thread in threads]
    stack.redis.call("MSET", *(part for mark in marks for part in (mark, 2**50)))
    return marks


async def all_asleep(threads):
    for thread in (each for each in threads if each.shown):
        await eventually(lambda: asleep(thread.stack, thread.name), f"{thread.name} to sleep", 60)  # noqa: B023


def _in_the_store(place, threads):
    """The names of the threads' objects, and the texts in all objects and blobs."""
    objects = plain_objects(place)
    stored = list(objects.values())
    for path in (path for path in place.paths() if "/sleeping/" not in path):
        with suppress(FileNotFoundError):
            stored.append(bytes(place.objects.get(path).bytes()))
    names = {name for name, data in objects.items() if any(each.name.encode() in data for each in threads)}
    return names, set(TEXT.findall(b" ".join(stored).decode("latin-1")))


async def check_the_end(threads):
    """All sleep. After the grace the store has one object for each, and no removed text. Then all wake."""
    stack = threads[0].stack
    await all_asleep(threads)
    named = {field.object for each in threads if (field := asleep(stack, each.name))}
    removed = {text for each in threads for text in each.removed}

    async def is_clean():
        names, texts = await asyncio.to_thread(_in_the_store, stack.place, threads)
        assert names >= named and texts >= {text for each in threads for text in each.shown.values()}
        return (names == named and not texts & removed) or await asyncio.sleep(0.3)

    await eventually(is_clean, "earlier objects and removed text to leave the store", 60)
    for thread in threads:
        await thread.check()
        await thread.publish()
        await thread.check_replay()
