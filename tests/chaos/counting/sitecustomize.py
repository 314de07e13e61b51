"""Python runs this at an edge's start, to note each use of a bulk path in a file.

It changes one thing: `io_submit` is used for every other write, however small its audience.
"""

import os

from tailrace_edge.hub.fan_out import CROWD, FanOut
from tailrace_edge.sessions import stream
from tailrace_shared.http import broadcast

_FILE = os.open(os.environ["CHAOS_BULK_LOG"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
_write_all, _locate = stream.write_all, FanOut.locate


def counted_write(sinks, data):
    broadcast.LEAST_BATCH = 1 if broadcast.LEAST_BATCH > 1 else 10**9
    if len(sinks) >= CROWD // 4:  # a crowd is split by transport
        os.write(_FILE, b"%d pages written to a crowd at once\n" % len(sinks))
    return _write_all(sinks, data)


def counted_locate(fan_out, subscriber, read=None):
    page = _locate(fan_out, subscriber, read)
    os.write(_FILE, b"%d joins without a read\n" % (read is None and page is not None))
    return page


stream.write_all, FanOut.locate = counted_write, counted_locate
