"""Holding one request to Redis or to the store, or its reply, in a proxy before the real server."""

import threading
from contextlib import asynccontextmanager

from tailrace_shared.blobs.object_names import digest_of
from tailrace_shared.streams.scripts import load_script
from tests.support import eventually
from tests.support.proxy import HangUp, Proxy

SCRIPTS = {name: load_script(f"hibernation/{name}") for name in ("edited", "enlist", "commit", "wake")}
ON_THE_STORE = ("PUT", "GET")


class Trap:
    """For the request that makes `step` for `channel`, after `skip` such requests.

    `step` is a script, a command of Redis, a method of S3, or empty for any of Redis's requests.
    """

    def __init__(self, step, channel, *, reply=False, skip=0):
        self.reply, self.gate, self.passes = reply, None, True
        self._skip, self._released, self._lock = skip, threading.Event(), threading.Lock()
        if step in ON_THE_STORE:
            self._signs = f"{step} /".encode(), digest_of(channel.encode())[3:].encode()
        else:
            self._signs = SCRIPTS[step].sha if step in SCRIPTS else step.encode(), channel.encode()

    def catches(self, data):
        with self._lock:
            matches = all(sign in data for sign in self._signs)
            self._skip -= matches
            return matches and self._skip == -1

    def hold(self, gate):
        """In the proxy's thread."""
        self.gate = gate
        self._released.wait()
        if not self.passes:
            raise HangUp

    def release(self):
        self._released.set()

    def drop(self):
        """End the connection instead."""
        self.passes = False
        self.release()

    async def sprung(self):
        await eventually(lambda: self.gate, "the step to be made")


class Gate(Proxy):
    """`traps` is a list that all of a stack's gates share. `client` is the process that uses this one."""

    def __init__(self, target, traps):
        self.traps, self.client = traps, None
        self.refusal = None  # the start of a request, and the answer to give in the server's place
        self.garbles = 0  # how many more replies with an object's bytes get one of those changed
        super().__init__(target)

    def on_request(self, connection, data):
        if self.refusal and data.startswith(self.refusal[0]):
            connection.answer(self.refusal[1])
        for trap in list(self.traps):
            if trap.catches(data):
                if trap.reply:
                    connection.trap = trap
                else:
                    trap.hold(self)
        return data

    def on_reply(self, connection, data):
        if trap := vars(connection).pop("trap", None):
            trap.hold(self)
        if self.garbles and b"TAILRACE" in data:
            self.garbles -= 1
            return data[:-1] + bytes([data[-1] ^ 1])
        return data


@asynccontextmanager
async def trapping(stack, step, channel, **options):
    for script in SCRIPTS.values():  # or the first request would only be told that Redis lacks it
        stack.redis.call("SCRIPT", "LOAD", script.text)
    stack.traps.append(trap := Trap(step, channel, **options))
    try:
        yield trap
    finally:
        stack.traps.remove(trap)
        trap.release()
