"""Tailrace beside the nginx modules that it replaces."""
