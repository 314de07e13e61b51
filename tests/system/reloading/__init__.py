"""Changing the config and the secrets of running servers."""
