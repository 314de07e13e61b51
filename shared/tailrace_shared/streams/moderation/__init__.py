"""Retracting and erasing."""
