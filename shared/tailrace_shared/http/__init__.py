"""HTTP: routes that know no framework, and the two lanes that carry them, `fast/` and `asgi/`."""
