"""Deleting what the rules no longer keep."""
