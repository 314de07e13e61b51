"""Upgrading a running installation of the last release, and rolling it back."""
