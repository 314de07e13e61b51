"""The benchmark: Tailrace on both lanes beside Nchan with Redis. docs/performance.md gives the method."""
