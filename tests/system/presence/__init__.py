"""Presence through faults, and what it costs Redis."""
