"""Traffic under faults, and a checker of what everyone saw. `make chaos` runs it; see docs/guarantees.md."""
