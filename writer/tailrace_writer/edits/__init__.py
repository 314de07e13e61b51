"""Editing and retracting one message, for a backend, an author or a moderator."""
