"""`tailrace` without the counting that its fan-out always does: the yardstick for what metrics cost."""

from tailrace.cli import main
from tailrace_edge.hub import reporting

if __name__ == "__main__":
    # The hub paces itself by the size that `delivered` returns, so that much has to stay.
    silent = {
        "delivered": lambda page, _: sum([len(event.json) for event in page.events]),
        "fanned_out": lambda *_: None,
    }
    for name, function in silent.items():
        assert hasattr(reporting, name)
        setattr(reporting, name, function)
    main()
