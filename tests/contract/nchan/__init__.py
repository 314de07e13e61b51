"""Nchan's protocol on an edge."""
