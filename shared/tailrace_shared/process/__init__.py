"""A server process: its listener, workers, shutdown and gauges."""
