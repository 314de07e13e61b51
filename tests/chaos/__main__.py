"""`make chaos`: perform a run on each set-up, check it, and print the counts."""

import argparse
import math
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import msgspec

from .checker import check
from .lineage import Lineage
from .listening import WAYS
from .records import Records
from .run import Run
from .setups import SETUPS
from .sleepers import IN_FAULTS


def tally(records):
    counts = Counter(faults=len(records.faults))
    for name, channel in records.channels.items():
        log = Lineage(channel, records.faults, records.calms[-1].heads[name])
        acknowledged = set(map(log.acknowledged, channel.acks))
        counts["messages stored"] += len(log.entries)
        counts["lost by Redis"] += sum(not log.survived(id) for id in log.entries)
        counts["acknowledged"] += len(acknowledged)
        counts["acknowledged and lost"] += sum(not log.survived(id) for id in acknowledged)
    for subscription in records.subscriptions:
        counts["starts"] += bool(subscription.events)
        counts["deliveries"] += sum(event.type == "message" for event in subscription.events)
        counts.update(f"{event.text} gaps" for event in subscription.events if event.type == "gap")
    for listener in records.listeners:
        types = Counter(event.type for event in listener.events)
        counts["deliveries"] += types["message"]
        counts["deliveries on the modules' protocols"] += types["message"]
        counts["gaps on the modules' protocols"] += types["gap"]
    return counts


def show(title, counts):
    print(title, *(f"{number:>12,}  {name}" for name, number in sorted(counts.items())), sep="\n", flush=True)


def judge(title, records, more):
    violations = check(records)
    counts = tally(records)
    counts.update(more, violations=len(violations))
    show(title, counts)
    shown = Counter()
    for violation in violations:
        shown[violation.kind] += 1
        if shown[violation.kind] <= 5:
            print("VIOLATION", ": ".join(violation), flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=75, help="at least so many, over all set-ups")
    parser.add_argument("--deliveries", type=int, default=100_000, help="at least so many, over all set-ups")
    parser.add_argument("--setups", nargs="+", choices=SETUPS, default=list(SETUPS))
    parser.add_argument("--keep", action="store_true", help="keep the records and logs of a run that passes")
    parser.add_argument("--check", type=Path, metavar="RECORDS", help="only check a run's records.json again")
    options = parser.parse_args()
    if options.check:
        records = msgspec.json.decode(options.check.read_bytes(), type=Records)
        return bool(judge(options.check, records, {})["violations"])

    # Servers are in sessions of their own, so only our clean-up can end them.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    shares = [math.ceil(number / len(options.setups)) for number in (options.faults, options.deliveries)]
    totals, faults, deliveries = Counter(), Counter(), Counter()
    for name in options.setups:
        folder, start = Path(tempfile.mkdtemp(prefix=f"tailrace-chaos-{name}-")), time.monotonic()
        print(f"Running {name} with seed {options.seed} in {folder}", flush=True)
        run = Run(name, folder, options.seed)
        records = run.perform(*shares)
        (folder / "records.json").write_bytes(msgspec.json.encode(records))
        counts = judge(name, records, {**run.counts, "seconds": round(time.monotonic() - start)})
        totals.update(counts)
        faults.update(fault.kind for fault in records.faults)
        deliveries.update(run.deliveries)
        if not (counts["violations"] or options.keep):
            shutil.rmtree(folder)
    show("Faults", faults)
    show("Deliveries", deliveries)
    show("In all", totals)
    enough = totals["faults"] >= options.faults and totals["deliveries"] >= options.deliveries
    enough = enough and all(totals[f"publishes by {way}"] for way in WAYS)
    enough = enough and all(totals[what] for what in IN_FAULTS)
    print(
        "The promise was broken." if totals["violations"] else "Passed." if enough else "Too little happened."
    )
    return bool(totals["violations"]) or not enough


if __name__ == "__main__":
    sys.exit(main())
