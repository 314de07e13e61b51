"""Tailrace against the set-ups and the bad days of a real Redis."""
