"""Passing clients' posts to the writer."""
