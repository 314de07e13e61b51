"""A read that waits in Redis behind a doorbell's XREAD, so that a ring comes back with its message.

That spares the edge a round trip and a wake. A peek is only an offer: what is not taken is read as usual.
The message is not put in the ring, where it would outlive a retraction or `keep_for`, and go to every worker.
"""

from tailrace_shared.streams.scripts import load_script

RECORD_BYTES = 8192
CHANNELS = 8  # more at once share the cost of an ordinary read
PEEK = load_script("read/peek")
LIMITS = (b"%d" % RECORD_BYTES, b"%d" % (RECORD_BYTES * CHANNELS), b"%d" % CHANNELS)
_LONGEST_PAUSE = 64  # wakes


class PeekBackoff:
    """Redis cannot know which channels an edge holds, so each wasted peek doubles the pause that follows."""

    def __init__(self) -> None:
        self.pause = 1  # wakes left until the next peek
        self._next_pause = 1

    def rang(self, offered: int, taken: int) -> None:
        if self.pause:
            self.pause -= 1
        elif 0 < offered <= 2 * taken:
            self._next_pause = 1
        else:
            self.pause, self._next_pause = self._next_pause, min(2 * self._next_pause, _LONGEST_PAUSE)

    def timed_out(self) -> None:
        """Only rings shorten a pause, so an idle edge runs no script."""
        if not self.pause:
            self.rang(0, 0)
