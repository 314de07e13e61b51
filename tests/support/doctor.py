"""Running `tailrace doctor` for its findings."""

import json

from .waiting import PATIENCE

ADVISED = ["--maxmemory", "100mb", "--appendonly", "yes", "--stream-node-max-bytes", "512"]  # for Redis
_PARTS = ("system", "redis", "message")


def doctor(terminal, *flags, only=_PARTS, status, env=None):
    """Its findings. Whatever is not `ok` must come with a fix."""
    skips = [f"--skip={part}" for part in _PARTS if part not in only]
    with terminal.start("doctor", "--json", *skips, *flags, env=env) as child:
        try:
            output, errors = child.communicate(timeout=2 * PATIENCE)
        finally:
            child.kill()
    assert (child.returncode, errors) == (status, b""), output.decode()
    findings = [json.loads(line) for line in output.splitlines()]
    assert all(bool(each["fix"]) == (each["verdict"] != "ok") for each in findings)
    return findings


def faults(findings):
    return {each["check"]: each["verdict"] for each in findings if each["verdict"] != "ok"}
