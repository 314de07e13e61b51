"""Listing the stored channels a page at a time."""
