"""Connections to Redis: where the primary is, and how a command reaches it."""
