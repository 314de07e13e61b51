"""/v1/status and /v1/senders: what only the running processes know, asked over the bus."""

import asyncio
import os
import secrets
from collections import Counter

from msgspec import Struct, field

from tailrace_shared.config.settings import InForce
from tailrace_shared.model.page_cursors import read_place, spell_place
from tailrace_shared.streams.log import Log
from tailrace_shared.streams.moderation.bans import Bans
from tailrace_shared.streams.primaries import primary_statuses
from tailrace_shared.streams.subscriber_count import (
    SLOW_SECONDS,
    WRITERS_TOPIC,
    Report,
    Survey,
    answer_surveys,
)
from tailrace_shared.streams.surveys import Round, Surveyor
from tailrace_shared.telemetry.status import ProcessStatus, process_status

QUICK_SECONDS = 3
MOST_CHANNELS = 1000  # of one sender

Answer = dict[str, object]


class Processes(Struct):
    log: Log
    in_force: InForce
    surveyor: Surveyor
    bans: Bans
    port: int
    _worker: bytes = field(default_factory=lambda: secrets.token_bytes(8))

    async def run(self) -> None:
        await answer_surveys(self.log, self._report, [WRITERS_TOPIC])

    async def status(self) -> Answer:
        redis, edges, writers = await asyncio.gather(
            primary_statuses(self.log),
            self.surveyor.ask(Survey(status=True), QUICK_SECONDS),
            self.surveyor.ask(Survey(status=True), QUICK_SECONDS, WRITERS_TOPIC),
        )
        answer = {
            "edges": _processes(list(edges.reports.values())),
            "writers": _processes([*writers.reports.values(), await self._report(Survey())]),
            "redis": redis,
        }
        return answer | _incomplete(edges, writers)

    async def senders(self, pattern: str, limit: int, cursor: str | None) -> Answer:
        """A sender among the first `limit` of all is also among the first of each worker that has it."""
        after = read_place(cursor, f"senders {pattern}", str) if cursor else ""
        await self.log.now()  # so that an outage is told by the status
        found = await self.surveyor.ask(Survey(senders=(pattern, after), most=limit + 1), SLOW_SECONDS)
        counts = Counter[str]()
        for report in found.reports.values():
            counts.update(report.senders)
        names = sorted(counts)[:limit]
        answer: Answer = {
            "senders": [{"sender": name, "connections": counts[name]} for name in names if counts[name]],
            "cursor": spell_place(names[-1], f"senders {pattern}") if len(counts) > limit else None,
        }
        return answer | _incomplete(found)

    async def sender(self, sender: str) -> Answer:
        ban = await self.bans.get(sender)
        found = await self.surveyor.ask(Survey(sender=sender, most=MOST_CHANNELS), QUICK_SECONDS)
        reports = found.reports.values()
        channels = sorted({channel for report in reports for channel in report.channels})
        answer: Answer = {
            "sender": sender,
            "connections": sum(report.senders.get(sender, 0) for report in reports),
            "channels": channels[:MOST_CHANNELS],
            "banned": ban is not None,
        }
        if len(channels) > MOST_CHANNELS:
            answer["incomplete"] = f"only {MOST_CHANNELS} of the sender's channels are listed"
        return answer | _incomplete(found)

    async def _report(self, survey: Survey) -> Report:
        status = process_status("writer", self.port, self.in_force.settings.digest)
        uptime = (status.at - status.started) // 1000
        return Report(survey.number, self._worker, os.getpid(), uptime, 0, {}, True, status)


def _processes(reports: list[Report]) -> list[ProcessStatus]:
    """Each worker reports its whole process, but only its own config."""
    found: dict[str, ProcessStatus] = {}
    for status in sorted(filter(None, (each.status for each in reports)), key=lambda each: each.at):
        if status.id in found and found[status.id].config != status.config:
            status.config = None
        found[status.id] = status
    return sorted(found.values(), key=lambda each: (each.name, each.started))


def _incomplete(*rounds: Round) -> Answer:
    if any(each.listeners is None for each in rounds):
        return {"incomplete": "the other processes could not be asked, since Redis is full or away"}
    asked = sum(each.listeners or 0 for each in rounds)
    silent = asked - sum(len(each.reports) for each in rounds)
    return {"incomplete": f"{silent} of {asked} workers did not answer"} if silent > 0 else {}
