"""A run's threads of comments: who writes and reads them, and what is looked at after each storm."""

import asyncio
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import islice

from msgspec.structs import replace

from tests.support import API_KEY, Site, clean_environment, eventually, run, tailrace

from . import sleepers
from . import thread_readers as readers
from .commenters import Commenters, Refused
from .http import Surprise
from .journal import COMMENT, transcribe
from .records import Calm, Channel, Inspection, now
from .subscribers import PASSING, TRANSPORTS
from .thread_checker import Thread, check_inspection, events_of, is_caught_up, lineages

BUSY = {"thread:a": None, "thread:b": None, "thread:erased": None, "thread:short": 6}  # keep_messages
KEPT = BUSY | sleepers.KEPT
AUTHORS = (None,) * 6 + ("ann", "bo", "cy") * 6  # None is the backend; faults hold most of them up
_REPLAYED = 12  # entries, for a subscriber that returns
_RULE = """
[[channels]]
match = "{}"
keep_messages = {}
subscribe = "anyone"
publish = "token"
rate_limit = "none"
dedupe_for = "1d"
post_bytes = "1MiB"
firehose = true
authors_may = ["edit", "retract"]
"""


class Threads(Site):
    """It is also the site that receives the webhook, for as long as its `with` block lasts."""

    def __init__(self, run, setup, folder, place):
        self._run, self._setup, self._folder, self._place = run, setup, folder, place
        self._records, self._receiver = run.records.threads, readers.Receiver(run)
        self._records.channels = {name: Channel(keep, sleeps=name not in BUSY) for name, keep in KEPT.items()}
        super().__init__(self._receiver.answer)
        self.config = "".join(
            _RULE.format(name, keep or '"all"') + ("" if name in BUSY else sleepers.RULE)
            for name, keep in KEPT.items()
        )
        self.config += f'[[webhooks]]\nname = "site"\nurl = "{self.url}"\nmatch = "thread:*"\n'

    async def actors(self, writer_ports, edges):
        """Coroutines, to run until the end. `edges` maps a port to its lane."""
        run, self._writer_ports, self._edge_ports = self._run, writer_ports, list(edges)
        self._writing = writing = Commenters(run, writer_ports, self._edge_ports)
        start, _ = await readers.insist(writer_ports[0], "/v1/firehose", API_KEY)
        self._sleepers = sleepers.Sleepers(run, self._setup, writing)
        return [
            *await self._sleepers.actors(edges),
            *(writing.keep_doing(writing.comment, 0.25, sender, [], list(BUSY)) for sender in AUTHORS),
            *(writing.keep_doing(writing.spam, 2, list(BUSY)) for _ in range(3)),
            writing.keep_doing(writing.erase, 4, "thread:erased"),
            *(
                readers.ThreadSubscriber(
                    run, f"{each} on threads", each, BUSY, {"last": 1000}, edges
                ).listen()
                for each in TRANSPORTS
            ),
            *(
                readers.follow_firehose(
                    run, self._enrol("firehose", limit), writer_ports, start["cursor"], limit
                )
                for limit in (7, 100)
            ),
            self._browse(),
        ]

    def _enrol(self, kind, name, **more):
        return readers.enrol(self._run.records, kind, f"{kind} {name}", **more)

    async def _browse(self):
        """History, in the middle of faults."""
        random, reader = self._run.random("browsing"), self._enrol("history", "in storms", whole=False)
        while True:
            await asyncio.sleep(random.uniform(0, 0.4))
            await self._run.stormy.wait()
            fetch = partial(readers.get, random.choice(self._edge_ports))
            with suppress(*PASSING):
                await readers.read_history(reader, random.choice(list(KEPT)), fetch, 5, pages=2)

    async def settle(self, faults, seconds):
        """The calm after these faults. Returns whether each step ended in time."""
        self._receiver.doubt(faults)
        asleep = self._sleepers
        steps = self._calm, asleep.all_asleep, self._do_everything, self._calm, self._inspect
        for step in steps:
            try:
                async with asyncio.timeout(seconds):
                    await step()
            except (TimeoutError, Surprise, Refused) as error:
                self._run.records.surprises.append(f"{step.__name__} of the threads: {error!r}")
                if step == self._calm:
                    self._records.calms.append(Calm(now(), await self._heads(), self._writing.busy))
                return False
        return True

    async def _heads(self):
        return await asyncio.to_thread(lambda: {name: self._setup.head(name) for name in KEPT})

    async def _calm(self):
        """Nothing is written meanwhile, since a new entry would rescue a reader that missed a wake-up."""
        live = [each for each in self._records.readers if each.left is None and each.whole]
        while True:
            await asyncio.sleep(0.2)
            if not self._writing.busy:
                heads = await self._heads()
                pairs = ((each, name) for each in live for name in KEPT if each.reads(name))
                if all(is_caught_up(events_of(each, name), heads[name]) for each, name in pairs):
                    break
        self._records.calms.append(Calm(now(), heads))

    async def _do_everything(self):
        """Each check gets its cases, whatever Redis has lost, and every thread becomes due for a sweep."""
        writing, receiver = self._writing, self._receiver

        async def in_thread(name, doomed):
            if name == "thread:erased":
                await writing.erase(name)
            else:
                await writing.retract("ann", name, doomed)
            for sender, large in (("bo", False), (None, True)):
                edited = await writing.post(sender, name, large)
                await writing.edit(sender, name, edited)
                await writing.edit(sender, name, edited, large)

        receiver.hold()
        try:
            doomed = [await writing.post("ann", name, large=name == "thread:b") for name in BUSY]
            await eventually(lambda: receiver.holding, "the webhook")
            await asyncio.gather(
                *map(in_thread, BUSY, doomed), writing.spam(["thread:a"]), self._sleepers.wake()
            )
        finally:
            await asyncio.sleep(0.01)  # the checker allows for an ID's rounding
            receiver.refuse()

    async def _inspect(self):
        """All but the snapshot and the blobs must be clean before the sweep has come."""
        heads = self._records.calms[-1].heads
        channels = {
            name: replace(each, entries=[], openings=[]) for name, each in self._records.channels.items()
        }
        await asyncio.to_thread(transcribe, self._folder / "redis", channels)
        logs = {name: Thread(each, self._run.records.faults, heads[name]) for name, each in channels.items()}
        exported, *_ = await asyncio.gather(asyncio.to_thread(self._export), self._read_anew(logs))
        at = self._records.calms[-1].at
        await self._sleepers.still()
        self._records.inspections.append(Inspection("export", at, exported))
        for place, search in (("blobs", self._list_blobs), ("snapshot", self._search_snapshots)):
            self._records.inspections.append(inspection := Inspection(place, at, search()))
            while any(any(check_inspection(inspection, logs[name], heads[name])) for name in KEPT):
                await asyncio.sleep(0.3)
                inspection.found = await asyncio.to_thread(search)
        await self._read_anew(logs)

    async def _read_anew(self, logs):
        """New readers, at every server. They get a calm of their own, by which they must have the threads."""
        records, heads = self._run.records, self._records.calms[-1].heads
        first, reads = len(self._records.readers), []
        for port in [*self._writer_ports, *self._edge_ports]:
            is_writer = port in self._writer_ports
            fetch = partial(readers.insist, port, credential=API_KEY if is_writer else None)
            history = self._enrol("history", f"at {port}")
            reads += [readers.read_history(history, name, fetch, 40) for name in KEPT]
            if is_writer:
                reads.append(readers.replay_firehose(self._enrol("firehose", f"from 0 at {port}"), port))
                continue
            anew = self._enrol("subscriber", f"from 0 at {port}")
            back = self._enrol("subscriber", f"returning to {port}", whole=False)
            for name, log in logs.items():
                *_, oldest = islice(log.path(heads[name]), _REPLAYED)
                reads.append(readers.replay(records, back, port, name, "-".join(map(str, oldest.id))))
                reads.append(readers.replay(records, anew, port, name, "0"))
        try:
            await asyncio.gather(*reads)
        finally:
            self._records.calms.append(Calm(now(), heads))
            for reader in self._records.readers[first:]:
                reader.left = self._records.calms[-1].at

    def _export(self):
        options = self._place.options
        words = "export", "--redis", self._setup.redis.url, *options["flags"], "--channel", "thread:*"
        # Redis may have lost what replaced a blob.
        done = run(tailrace(*words, "--skip-lost-blobs"), env=clean_environment(options.get("env", {})))
        if done.returncode:
            self._run.records.surprises.append(f"the export failed: {done.stderr}")
        return set(COMMENT.findall(done.stdout))

    def _list_blobs(self):
        return {path.removeprefix("tailrace/") for path in self._place.paths()}

    def _search_snapshots(self):
        """With the objects that they name."""
        stored = [*self._setup.snapshots(KEPT), *self._sleepers.objects(self._place)]
        return {text for each in stored for text in COMMENT.findall(each.decode("latin-1"))}


def exercised(records):
    """How often each thing happened that the checks rest on. If one never did, the run fails."""
    threads, counts = records.threads, Counter()
    for log in lineages(records).values():
        for entry in log.entries.values():
            edit, removed = entry.type == "edited", bool(log.removers[entry.id])
            counts["edits by authors"] += edit and entry.text in threads.senders
            counts["edits by the backend"] += edit and entry.text not in threads.senders
            counts["edits superseded or removed"] += edit and removed
            counts["blobs superseded or removed"] += bool(entry.blob) and removed
    for kind in ("subscriber", "firehose", "webhook"):
        types = Counter(event.type for each in threads.readers if each.kind == kind for event in each.events)
        counts.update(
            {f"{type} events to a {kind}": types[type] for type in ("edited", "retracted", "deleted")}
        )
    for reader in threads.readers:
        counts["edited messages in history"] += reader.kind == "history" and sum(
            bool(event.edited) for event in reader.events
        )
        counts["webhook events refused or repeated"] += len(reader.passed_over)
    for place in ("export", "snapshot", "blobs"):
        counts[f"searches of the {place}"] = sum(each.place == place for each in threads.inspections)
    counts["bans"] = len(threads.bans)
    return counts
