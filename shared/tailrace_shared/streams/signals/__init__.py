"""Signals on their way through Redis, which stores none."""
