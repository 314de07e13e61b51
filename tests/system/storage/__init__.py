"""Retention, large messages and a full Redis, over real processes."""
