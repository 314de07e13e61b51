"""HTTP: routes that know no framework, the connections (`serving/`), and the lanes (`fast/`, `asgi/`)."""
