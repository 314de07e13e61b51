"""Storing messages."""
