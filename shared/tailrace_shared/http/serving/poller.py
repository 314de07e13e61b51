"""Tells sockets when they are ready, at a far lower cost for each than an asyncio transport."""

import asyncio
import select
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .sockets import Socket


class Poller:
    """On any system, through the event loop."""

    on_readable: Callable[[list["Socket"]], None]

    def __init__(self) -> None:
        self.watched: dict[int, Socket] = {}
        self._loop = asyncio.get_running_loop()

    def add(self, fd: int, watched: "Socket") -> None:
        self.watched[fd] = watched
        self._loop.add_reader(fd, self.on_readable, [watched])

    def want(self, fd: int, read: bool, write: bool) -> None:
        self._loop.remove_reader(fd)
        self._loop.remove_writer(fd)
        if read:
            self._loop.add_reader(fd, self.on_readable, [self.watched[fd]])
        if write:
            self._loop.add_writer(fd, self.watched[fd].writable)

    def remove(self, fd: int) -> None:
        self.want(fd, False, False)
        del self.watched[fd]


if sys.platform == "linux":

    class Epoll(Poller):
        """One epoll of our own, which the event loop watches as a single file."""

        _AT_ONCE = 256

        def __init__(self) -> None:
            super().__init__()
            self._epoll = select.epoll()
            self._loop.add_reader(self._epoll.fileno(), self._dispatch)

        def add(self, fd: int, watched: "Socket") -> None:
            self._epoll.register(fd, select.EPOLLIN)
            self.watched[fd] = watched

        def want(self, fd: int, read: bool, write: bool) -> None:
            self._epoll.modify(fd, read * select.EPOLLIN | write * select.EPOLLOUT)

        def remove(self, fd: int) -> None:
            del self.watched[fd]  # the caller closes the file, which takes it out of the epoll

        def _dispatch(self) -> None:
            find, readable = self.watched.get, []
            for fd, events in self._epoll.poll(0, self._AT_ONCE):
                if events & select.EPOLLOUT and (watched := find(fd)) is not None:
                    watched.writable()
                if events != select.EPOLLOUT and (watched := find(fd)) is not None:
                    readable.append(watched)
            self.on_readable(readable)

    best_poller: type[Poller] = Epoll
else:
    best_poller: type[Poller] = Poller
