"""A live comment thread, written only against Tailrace's public API: the example to copy.

`tailrace dev` serves it. Nothing here is itself public API.
"""
