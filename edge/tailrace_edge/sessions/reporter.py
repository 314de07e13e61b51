"""This worker's answer when a writer asks who is subscribed or connected, or for the edge's figures."""

import os
import secrets
import time
from itertools import islice

from tailrace_shared.config.settings import InForce
from tailrace_shared.model.names import chosen
from tailrace_shared.streams.subscriber_count import Report, Survey
from tailrace_shared.telemetry.status import process_status

from .registry import Registry
from .senders import Senders


class Reporter:
    def __init__(self, registry: Registry, in_force: InForce, port: int) -> None:
        self._in_force = in_force
        self._port = port
        self._senders = Senders(registry)
        self._registry = registry
        self._name = secrets.token_bytes(8)
        self._started = time.monotonic()

    async def report(self, survey: Survey) -> Report:
        """A feed outlasts its subscribers a little, so a count of 0 tells of a poller between two polls."""
        feeds, counts = self._registry.hub.feeds, {}
        if survey.patterns:
            fitting = (feed for feed in feeds.values() if chosen(survey.patterns, feed.channel))
            counts = {feed.channel: len(feed.subscribers) for feed in islice(fitting, survey.most + 1)}
        whole = len(counts) <= survey.most
        for channel in survey.channels:
            if (feed := feeds.get(channel.encode())) is not None:
                counts[channel] = len(feed.subscribers)
        uptime = int(time.monotonic() - self._started)
        report = Report(survey.number, self._name, os.getpid(), uptime, self._registry.count, counts, whole)
        if survey.status:
            report.status = process_status("edge", self._port, self._in_force.settings.digest)
        if survey.sender or survey.senders:
            await self._senders.fill(report, survey)
        return report
