"""Results as one Markdown table and a plot. The rounds behind them stay in the file of results."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from loadtest.bench import sizing
from loadtest.bench.results import Results, Series
from loadtest.bench.servers import SERVERS
from loadtest.bench.stored import SHAPES
from loadtest.bench.targets import HEADLINES, LONGER_WORKS, TARGETS, Target


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def targets_table(results: Results, targets: Iterable[Target]) -> str:
    rows = []
    for target in targets:
        times = "" if target.absolute else "\N{MULTIPLICATION SIGN}"
        ratio = target.ratio(results)
        has_bound = target.bound is not None
        values = [_cell(results, target, server) for server in SERVERS]
        bound = f"{'≥' if target.at_least else '≤'} {target.bound:,g}{times}" if has_bound else "none"
        bound += f" or {target.enough:,g}" if target.enough else ""
        compared = number(ratio) + times if times and ratio is not None else "-"
        rows.append([target.title, *values, compared, bound, target.verdict(results)])
    return _table(["Work", *SERVERS.values(), "Fast lane to Nchan", "Target", "Verdict"], rows)


def _cell(results: Results, target: Target, server: str) -> str:
    """Nchan publishes in the process that delivers, so its CPU compares with the edge's plus the writer's."""
    value = target.value(results, server)
    if value is not None and server == "fast" and target.figure.startswith("server_"):
        writer = results[target.work][server].median(target.figure.replace("server_", "writer_"))
        if writer and not target.figure.endswith(("_connect", "_page")):
            return f"{number(value)} ({number(value + writer)} with the writer)"
    return number(value)


def write(results: Results, page: Path, readme: Path) -> None:
    """Fills in `page` and `readme`, the plot, and the sizes in storage.md and hibernation.md."""
    shown = [*TARGETS, *(row for row in LONGER_WORKS if row.work in results)]
    machines = sorted({series.machine for row in shown for series in results.get(row.work, {}).values()})
    picture = page.with_suffix(".svg")
    parts = [f"Measured on: {machine}." for machine in machines]
    _replace(page, [*parts, f"![The fast lane against Nchan]({picture.name})", targets_table(results, shown)])
    costs = [[need, *map(number, cost)] for need, cost in sizing.costs(results).items()]
    _replace(page, [_table(["need", *sizing.COLUMNS], costs)], "sizing")
    headlines = [
        [row.title, *(number(row.value(results, s)) for s in ("fast", "nchan"))] for row in HEADLINES
    ]
    _replace(readme, [_table(["", "Tailrace", "Nchan"], headlines)])
    _plot(results, picture, machines)
    if "memory" in results:
        _replace(page.with_name("storage.md"), [_memory(results["memory"]["fast"])])
    if (asleep := results.get("sleeping", {}).get("fast")) and asleep.rounds:
        rows = [[what, *map(number, sizes)] for what, sizes in sizing.archive(asleep).items()]
        table = _table(["", *sizing.ARCHIVE_COLUMNS], rows)
        _replace(page.parents[1] / "run/hibernation.md", [table])


def _memory(series: Series) -> str:
    rows = [[what, number(series.median(name))] for name, (what, _) in SHAPES.items()]
    return _table(["stored", "bytes in Redis"], rows)


def _replace(page: Path, parts: list[str], name: str = "results") -> None:
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    head, _, rest = page.read_text().partition(start)
    page.write_text("\n\n".join([head + start, *parts, end + rest.split(end)[1]]))


def _plot(results: Results, picture: Path, machines: list[str]) -> None:
    from matplotlib import rc_context  # only a report needs the `bench` extra
    from matplotlib.figure import Figure

    shown = [(t, ratio) for t in TARGETS if not t.absolute and (ratio := t.ratio(results))]
    gains = [ratio if t.at_least else 1 / ratio for t, ratio in shown]
    goals = {row: t.bound if t.at_least else 1 / t.bound for row, (t, _) in enumerate(shown) if t.bound}
    rounds = "/".join(sorted({str(len(results[t.work]["fast"].rounds)) for t, _ in shown}))
    figure = Figure(figsize=(10, 1.5 + 0.25 * len(shown)), layout="constrained")
    axes = figure.subplots()
    colours = ["#2a7ab0" if t.verdict(results) in ("met", "-") else "#d08a2e" for t, _ in shown]
    axes.barh([t.title for t, _ in shown], [gain - 1 for gain in gains], left=1, height=0.6, color=colours)
    axes.scatter(
        list(goals.values()), list(goals), marker="|", s=250, color="black", label="target (orange: missed)"
    )
    for row, gain in enumerate(gains):
        axes.text(max(gain, goals.get(row, 1), 1) * 1.07, row, number(gain), va="center")
    axes.set_xscale("log")
    marks = [1, *gains, *goals.values()]
    axes.set_xlim(min(marks) / 1.3, max(marks) * 1.6)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(which="minor", labelbottom=False)
    axes.axvline(1, color="grey", linewidth=1)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Times better than Nchan with Redis (1 is level)")
    axes.legend(loc="upper right", frameon=False)
    figure.suptitle(f"Tailrace's fast lane on one core (median; rounds: {rounds})")
    figure.supxlabel("\n".join(machines), fontsize=7)
    with rc_context({"svg.hashsalt": "tailrace"}):
        figure.savefig(picture, metadata={"Date": None})
