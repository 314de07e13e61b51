"""Putting channels to sleep, and waking them."""
