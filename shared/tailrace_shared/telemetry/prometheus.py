"""All workers' metrics as Prometheus text. OpenTelemetry's own exporter knows only one process."""

from collections.abc import Iterator

from .instruments import Instrument, of_role

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def exposition(role: str) -> bytes:
    return "".join(f"{line}\n" for instrument in of_role(role) for line in _lines(instrument)).encode()


def _lines(instrument: Instrument) -> Iterator[str]:
    name = instrument.name + ("_total" if instrument.kind == "counter" else "")
    yield f"# HELP {name} {instrument.meaning}"
    yield f"# TYPE {name} {instrument.kind}"
    if instrument.kind != "histogram":
        for value in instrument.slots:
            labels = f'{{{instrument.label}="{value}"}}' if value else ""
            yield f"{name}{labels} {instrument.total(value):.15g}"
        return
    count = 0.0
    for bound in list(instrument.slots)[:-1]:
        count += instrument.total(bound)
        yield f'{name}_bucket{{le="{bound}"}} {count:.15g}'
    yield f"{name}_sum {instrument.total('sum'):.15g}"
    yield f"{name}_count {count:.15g}"
