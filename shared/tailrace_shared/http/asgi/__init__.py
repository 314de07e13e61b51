"""The ASGI lane: h11 parses a request, and Quart on Hypercorn answers it."""
