"""Load a Tailrace cluster and check what arrives. docs/run/load-testing.md says how to run it.

Of ten users, five are a `WebSocketReader`, three an `SseReader` and one a `PollReader`: each follows one
channel, and resumes on a random edge after any break. One is a `PageLoad`, which reads history and then
subscribes. Four more users are each a `Poster`. In a storm, all readers drop and come back together.
Name classes to run only those, or use `--config-users '{"user_class_name": "Poster", "fixed_count": 50}'`.

The statistics, which the `Aggregated` row and the web UI's charts mix:

    deliver            from the start of a publish until a reader has the message
    catch up           the same, for a message published before the reader connected from a cursor
    connect, resume    until the first event, without a cursor and with one
    publish, history   until the answer
    stream, promise    no time: they count broken connections, and breaks of the promise

A gap keeps Tailrace's promise but fails the test, because a reader went without messages.

With `--master` and `--worker`, each process needs this whole folder, and the workers' clocks must agree. Set
secrets as variables on the workers, since options travel unencrypted. Stop the run at the master, whose exit
status is the verdict. For a private certificate authority, set `SSL_CERT_FILE`. `--host` is not used.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))  # so that it runs from any folder

from locust import events

from loadtest.swarm import conductor, settings
from loadtest.swarm.users import PageLoad, PollReader, Poster, SseReader, WebSocketReader

__all__ = ["PageLoad", "PollReader", "Poster", "SseReader", "WebSocketReader"]

events.init_command_line_parser.add_listener(settings.add_options)  # type: ignore[no-untyped-call]
events.init.add_listener(conductor.install)  # type: ignore[no-untyped-call]
