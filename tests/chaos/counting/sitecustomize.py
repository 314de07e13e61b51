"""Python runs this at an edge's start, to note each use of a bulk path in a file. It changes nothing else."""

import os

from tailrace_edge.hub.hub import Hub
from tailrace_edge.sessions import broadcast

_FILE = os.open(os.environ["CHAOS_BULK_LOG"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
_broadcast, _join_at_head = broadcast.broadcast, Hub.join_at_head


def counted_broadcast(subscribers, *page):
    others = _broadcast(subscribers, *page)
    os.write(_FILE, b"%d pages written by a broadcast\n" % (len(subscribers) - len(others)))
    return others


def counted_join(*arguments):
    subscriber = _join_at_head(*arguments)
    os.write(_FILE, b"%d joins at the head\n" % (subscriber is not None))
    return subscriber


broadcast.broadcast, Hub.join_at_head = counted_broadcast, counted_join
