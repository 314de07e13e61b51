"""The benchmark: both lanes beside Nchan with Redis. docs/reference/performance.md gives the method."""
