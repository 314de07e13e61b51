"""The fast lane: our own parser reads a plain request, and its route is called directly."""
