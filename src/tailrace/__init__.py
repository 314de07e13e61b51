"""Realtime pub/sub with history."""
