"""The ASGI lane: Quart on Hypercorn. It serves every route, and alone serves blueprints."""
