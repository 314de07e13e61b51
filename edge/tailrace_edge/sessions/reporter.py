"""This worker's answer when a writer asks who is subscribed."""

import os
import secrets
import time
from itertools import islice

from tailrace_shared.model.names import chosen
from tailrace_shared.streams.subscriber_count import Report, Survey

from .registry import Registry


class Reporter:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._name = secrets.token_bytes(8)
        self._started = time.monotonic()

    def report(self, survey: Survey) -> Report:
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
        return Report(survey.number, self._name, os.getpid(), uptime, self._registry.count, counts, whole)
