"""Comparing two servers' answers. Each is a dict from `script/step/part` to text."""

import json
import re
from typing import NamedTuple

ABSENT = "<absent>"


class Difference(NamedTuple):
    """One that is allowed. The last three are regular expressions, and each must match in full."""

    reason: str
    where: str
    theirs: str
    ours: str

    def covers(self, *found):
        return all(re.fullmatch(want, text, re.DOTALL) for want, text in zip(self[1:], found, strict=True))


def differences(theirs, ours):
    """Each part that differs, and its two texts. Where a step's statuses differ, the rest of it follows."""
    pairs = [(key, theirs.get(key, ABSENT), ours.get(key, ABSENT)) for key in theirs | ours]
    found = [(key, left, right) for key, left, right in pairs if left != right]
    parted = {key.removesuffix("/status") for key, *_ in found if key.endswith("/status")}
    return [each for each in found if each[0].endswith("/status") or each[0].rpartition("/")[0] not in parted]


def assert_same(theirs, ours, allowed):
    """Fails on a difference that `allowed` does not name, and on a row of `allowed` that did not occur."""
    found = differences(theirs, ours)
    faults = [
        f"{key}\n    module: {left[:600]!r}\n  tailrace: {right[:600]!r}"
        for key, left, right in found
        if not any(row.covers(key, left, right) for row in allowed)
    ]
    faults += [f"no longer differs: {row}" for row in allowed if not any(row.covers(*each) for each in found)]
    # Scripts that broke off in the same way on both sides would otherwise pass for equal.
    faults += [f"{key}: {text}" for key, text in theirs.items() if key.endswith("/broke off")]
    if faults:
        raise AssertionError("\n".join([f"{len(faults)} faults in {len(theirs)} compared parts:", *faults]))


def save(answers, path):
    path.write_text(json.dumps(answers, indent=0) + "\n")


def load(path):
    return json.loads(path.read_text())
