"""`tailrace` without the counting that its fan-out always does: the yardstick for what metrics cost."""

from tailrace.cli import main
from tailrace_edge.hub import tally

if __name__ == "__main__":
    for name in ("delivered", "fanned_out"):
        assert hasattr(tally, name)
        setattr(tally, name, lambda *_: None)
    main()
