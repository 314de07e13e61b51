"""Sleeping channels under retention, export, rebuild and the deletion of objects."""
