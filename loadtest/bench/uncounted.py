"""`tailrace` without the counting that its fan-out always does: the yardstick for what metrics cost."""

from tailrace.cli import main
from tailrace_shared.telemetry import deliveries

if __name__ == "__main__":
    # The hub paces itself by the size that `count` returns, so that much has to stay.
    silent = {
        "count": lambda page, many: many * sum([len(event.json) for event in page.events]),
        "fanned_out": lambda *_: None,
    }
    for name, function in silent.items():
        assert hasattr(deliveries, name)
        setattr(deliveries, name, function)
    main()
