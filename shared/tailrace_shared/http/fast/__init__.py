"""The fast lane: hot requests on bare sockets."""
