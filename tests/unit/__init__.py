"""Code driven inside the test process, with no server."""
