"""The ASGI lane: Quart on Hypercorn, which serves every route."""
