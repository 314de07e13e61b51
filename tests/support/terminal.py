"""A user's terminal in a folder: it runs `tailrace` commands, and `tailrace dev` in the background."""

import os
import pty
import re
import subprocess
from contextlib import suppress

from .launching import NO_CERTIFICATES, clean_environment, start, tailrace
from .ports import free_port
from .process import Process
from .waiting import PATIENCE

# Other commands may open a blob store or download Redis, and those libraries can fail without certificates.
_CLIENT_COMMANDS = {"publish", "edit", "history", "counts", "tail", "firehose", "webhooks", "messages"}
_CLIENT_COMMANDS |= {
    "retract",
    "erase",
    "lock",
    "unlock",
    "ban",
    "unban",
    "bans",
    "revoke",
    "signal",
    "presence",
}


class Terminal:
    def __init__(self, folder, env=None):
        self.folder = folder
        self.env = env or {}

    def start(self, *words, env=None, **streams):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        cheaper = NO_CERTIFICATES if _CLIENT_COMMANDS.intersection(words[:1]) else {}
        environment = clean_environment(cheaper | self.env | (env or {}))
        return start(tailrace(*words), cwd=self.folder, env=environment, **streams)

    def run(self, *words, stdin=b"", status=0, env=None):
        """Its output, or its complaint if `status` says that it should fail."""
        with self.start(*words, env=env) as child:
            try:
                output, errors = child.communicate(stdin, PATIENCE)
            finally:
                child.kill()
        assert child.returncode == status and b"Traceback" not in errors, errors.decode()
        return (errors if status else output).decode()

    def screen(self, *words):
        """What the command writes when its output is a real terminal."""
        ours, theirs = pty.openpty()
        shown = b""
        with self.start(*words, stdout=theirs, env={"NO_COLOR": "1"}):
            os.close(theirs)
            with open(ours, "rb", buffering=0) as screen, suppress(OSError):  # Linux ends a pty with EIO
                while chunk := screen.read(65536):
                    shown += chunk
        return shown.decode().replace("\r\n", "\n")


class Dev(Process):
    """`tailrace dev` on free ports, in `folder`.

    Each server that it starts is a new Python, which costs a second. Leave out those that a test can spare.
    """

    def __init__(self, folder, *flags, edges=2, env=None):
        self.ports = [free_port() for _ in range(2 + edges)]
        self.demo_port, self.writer_port, *self.edge_ports = self.ports
        self.flags = ["--writer-port", self.writer_port, *(f"--edge-port={port}" for port in self.edge_ports)]
        self.flags += ["--demo-port", self.demo_port]
        if "--redis" not in flags:
            self.ports.append(free_port())
            self.flags += ["--redis-port", self.ports[-1]]
        super().__init__(
            tailrace("dev", *self.flags, *flags),
            cwd=folder,
            port=self.writer_port,
            log_path=folder / "dev.log",
            env=clean_environment(env),
        )

    def __exit__(self, *_):
        try:
            if self.running:
                self.terminate()
        finally:
            self.kill()

    def launch(self):
        self.log_path.unlink(missing_ok=True)
        return super().launch()

    def is_ready(self):
        return "Tailrace is running" in self.log

    def pasted(self, pattern):
        """The printed line to paste that holds `pattern`."""
        return re.search(rf"^  (.*{pattern}.*)$", self.log, re.MULTILINE)[1]

    def child(self, pattern):
        """The process ID of the child whose command line holds `pattern`."""
        table = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,ppid=,args="], text=True)
        rows = [line.split(None, 2) for line in table.splitlines()]
        [pid] = [int(row[0]) for row in rows if int(row[1]) == self.pid and pattern in row[2]]
        return pid
