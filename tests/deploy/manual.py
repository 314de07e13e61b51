"""Running a command of docs/run/kubernetes.md, as it is written there, in a container."""

import json
import re

from tests.support import CHECKOUT


def passes_doctor(writer, tool):
    """Run the manual's `tailrace doctor` line for `tool`, and return what it checked. A warning fails."""
    manual = (CHECKOUT / "docs/run/kubernetes.md").read_text().replace("\\\n", "")
    [command] = re.findall(rf"(?m)^{tool} .*writer.* (tailrace doctor .*)$", manual)
    done = writer.execute(*command.split(), "--strict", "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    return {json.loads(line)["subject"] for line in done.stdout.splitlines()}
