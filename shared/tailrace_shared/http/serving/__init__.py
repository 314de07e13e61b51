"""Connections, from the socket to requests and streams. Both lanes share them."""
