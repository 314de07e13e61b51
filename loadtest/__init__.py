"""Tools that put load on Tailrace: a benchmark, and scenarios for locust."""
