"""The command line of the benchmark."""

import resource
import signal
import sys
import tempfile
import time
import uuid
from pathlib import Path

import click

from loadtest.bench import report, results
from loadtest.bench.catalogue import (
    AGAINST_V1,
    COMMENTS,
    COSTS,
    FLAT,
    GROWTH,
    HIBERNATION,
    NOT_FOR,
    PRESENCE,
    TABLE,
    WITH_TARGETS,
    WORKS,
)
from loadtest.bench.loads import LOADS, over
from loadtest.bench.servers import CORES, SERVERS, Stack
from loadtest.bench.targets import LONGER_WORKS, TARGETS

README = Path(__file__).parents[2] / "README.md"
PAGE = README.parent / "docs/reference/performance.md"
GROUPS = {
    "table": list(TABLE),
    "targets": list(WITH_TARGETS),
    "costs": list(COSTS),
    "growth": [*GROWTH, *FLAT],
    "loads": list(LOADS),
    "protocols": list(AGAINST_V1),
    "comments": list(COMMENTS),
    "presence": list(PRESENCE),
    "hibernation": list(HIBERNATION),
    "all": list(WORKS),
}
QUART_SHARE = 0.2  # of the load, and for one round: the whole would take most of the run


def measure(work: str, server: str, series: results.Series, profile: Path | None) -> None:
    start = time.monotonic()
    output = profile / f"{work}-{server}.txt" if profile else None
    try:
        with tempfile.TemporaryDirectory() as folder, Stack(server, Path(folder), output) as stack:
            figures = WORKS[work](stack, series.scale)
    except Exception as error:  # whatever broke one run, the others are still worth having
        series.failures.append(str(error))
        line = f"FAILED: {error!r}"
    else:
        series.rounds.append({name: round(value, 5) for name, value in figures.items()})
        line = " ".join(f"{name}={report.number(value)}" for name, value in figures.items())
        if work in LOADS and (excess := over(figures)):
            series.failures += excess
            line += f" FAILED: {', '.join(excess)}"
    click.echo(f"{work} {server} ({time.monotonic() - start:.1f} s): {line}")


@click.command(epilog=f"Works: {', '.join([*GROUPS, *WORKS])}.")
@click.argument("names", nargs=-1, metavar="[WORK]...", type=click.Choice([*GROUPS, *WORKS]))
@click.option("--servers", default="nchan,fast,quart", show_default=True, help="Which to measure.")
@click.option("--rounds", default=3, show_default=True, type=click.IntRange(1), help="Runs for each median.")
@click.option(
    "--scale", default=1.0, type=click.FloatRange(0.001, 1), help="Shrink every load by this factor."
)
@click.option(
    "--profile", type=click.Path(path_type=Path, resolve_path=True), help="A folder for py-spy's stacks."
)
@click.option(
    "--results", "file", type=click.Path(path_type=Path), help="[default: docs/reference/performance.json]"
)
@click.option(
    "--report",
    "reporting",
    is_flag=True,
    help="Write the docs' figures; alone, measure nothing.",
)
def main(
    names: tuple[str, ...],
    servers: str,
    rounds: int,
    scale: float,
    profile: Path | None,
    file: Path | None,
    reporting: bool,
) -> None:
    """Measure Tailrace beside Nchan with Redis. Scaled or profiled runs are saved only with --results."""
    chosen = list(dict.fromkeys(servers.split(",")))
    if set(chosen) - set(SERVERS):
        raise click.BadParameter(f"choose from {', '.join(SERVERS)}", param_hint="--servers")
    if len(CORES) < 2:
        click.echo("With only one core, the server shares it with the load.", err=True)
    if file is None and scale == 1 and not profile:
        file = PAGE.with_suffix(".json")
    if profile:
        profile.mkdir(parents=True, exist_ok=True)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too
    if not names and sys.argv[1:] != ["--report"]:
        names = ("table",)
    works = [work for name in names for work in GROUPS.get(name, [name])]
    known, machine, failed = results.load(file) if file else {}, results.describe_machine(), False
    run = uuid.uuid4().hex[:8]
    measured: results.Results = {}
    for work in works:
        share = 1 if work in LOADS else QUART_SHARE
        fresh = measured[work] = {
            server: results.Series(machine, scale * (share if server == "quart" else 1), run=run)
            for server in chosen
            if work not in NOT_FOR[server]
        }
        for turn in range(rounds):
            for server in reversed(fresh) if turn % 2 else fresh:
                if turn == 0 or (server != "quart" and work not in LOADS | HIBERNATION):
                    measure(work, server, fresh[server], profile)
        failed |= any(series.failures for series in fresh.values())
        known.setdefault(work, {}).update(fresh)
        if file:
            results.save(file, known)
    if targets := [target for target in [*TARGETS, *LONGER_WORKS] if target.work in works]:
        click.echo(report.targets_table(measured, targets))
    if scale != 1:
        click.echo(f"Every load was {scale:g} of what its row says, so these verdicts mean little.")
    if reporting and file == PAGE.with_suffix(".json"):  # the page shows only what that file holds
        report.write(known, PAGE, README)
    sys.exit(failed)


if __name__ == "__main__":
    main()
