"""A Python that has imported the product once, and forks into a `tailrace` command on request.

`launching.py` runs this file as a program, with a socket as its standard input. It ends when that closes.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import runpy
import socket
import sys
import threading
from contextlib import suppress

_PACKAGES = ["tailrace", "tailrace_shared", "tailrace_edge", "tailrace_writer"]
_SERVERS = {"edge", "writer", "dev"}
_OWN_PROGRAMS = ("__main__", "conda_forge")
# What the product and its libraries import only on first use.
_LATE = ["anyio._backends._asyncio", "httpcore", "obstore.store", "rich.console", "rich.progress"]
_DECLARED_ONLY = """
local declared, real = {}, redis
for _, key in ipairs(KEYS) do declared[key] = true end
local function checked(call)
  return function(command, key, ...)
    if key == nil then return call(command) end
    if not declared[key] and not string.find(command, 'PUBLISH') and string.find(key, ':{%d+}:') then
      error('an undeclared key, ' .. key)
    end
    return call(command, key, ...)
  end
end
local redis = setmetatable({call = checked(real.call), pcall = checked(real.pcall)}, {__index = real})
"""


def _import_everything():
    gc.disable()
    for name in _PACKAGES:
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
            if not module.name.endswith(_OWN_PROGRAMS):
                importlib.import_module(module.name)
    for name in _LATE:
        importlib.import_module(name)
    gc.freeze()  # or each fork's first collection would copy every page
    gc.enable()


def _serve(requests):
    """Returns only in a fork, with its request and its three standard streams."""
    while True:
        message, streams, _, _ = socket.recv_fds(requests, 1 << 20, 3)
        if not message:
            os._exit(0)
        request = json.loads(message)
        # Two forks, so that the command is orphaned, and the test's process adopts it.
        if (middle := os.fork()) == 0:
            if os.fork() == 0:
                if request["new_session"]:
                    os.setsid()
                requests.send(str(os.getpid()).encode())
                return request, streams
            os._exit(0)
        os.waitpid(middle, 0)
        for stream in streams:
            os.close(stream)
        requests.send(b"0")  # the orphan has been adopted


def _become(request, streams):
    """Leave this process as a new Python would have found it."""
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    for number, name in enumerate(["stdin", "stdout", "stderr"]):
        old = getattr(sys, name)
        mode, by_line = "w" if number else "r", name == "stderr" or os.isatty(number)
        new = open(number, mode, 1 if by_line else -1, old.encoding, old.errors, "\n", closefd=False)  # noqa: SIM115
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv[1:] = request["words"]
    # Few tests have an audience that is large enough for `io_submit`, so one lane uses it for any audience.
    if "--no-fast-lane" in request["words"]:
        sys.modules["tailrace_shared.http.broadcast"].LEAST_BATCH = 1
    if "--no-fast-lane" in request["words"] or request["words"][:1] == ["import"]:
        _refuse_undeclared_keys()


def _refuse_undeclared_keys():
    """As some managed services do."""
    from tailrace_shared.connections.connection import Script

    for name, module in list(sys.modules.items()):
        for script in vars(module).values() if name.startswith("tailrace_") else ():
            if isinstance(script, Script):
                flags, _, rest = script.text.decode().partition("\n")
                script.__init__(f"{flags}\n{_DECLARED_ONLY}{rest}")


def _end_quickly(status):
    """Skip the freeing of every module, which copies every page and is half the cost of a short command.

    Returns where Python's own exit could show a fault: in a server, with threads alive, or on a closed pipe.
    """
    if isinstance(status, int) and threading.active_count() == 1 and not _SERVERS & {*sys.argv[1:2]}:
        with suppress(OSError, ValueError):
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)


if __name__ == "__main__":
    _import_everything()
    with socket.socket(fileno=os.dup(0)) as requests:
        request, streams = _serve(requests)
    _become(request, streams)
    try:
        runpy.run_module("tailrace", run_name="__main__", alter_sys=True)
    except SystemExit as ending:
        _end_quickly(ending.code)
        raise
