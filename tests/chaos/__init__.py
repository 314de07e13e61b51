"""Traffic under faults, and a checker of what everyone saw. See docs/contribute/chaos.md."""
