"""A proxy in front of an edge that spoils one message of each SSE stream."""

import json
import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

VICTIM = 3
# Given a stream's messages so far, what to send for the newest.
FAULTS = {
    "none": lambda seen: seen[-1:],
    "drop": lambda seen: [] if len(seen) == VICTIM else seen[-1:],
    "repeat": lambda seen: seen[-1:] * (2 if len(seen) == VICTIM else 1),
    "swap": lambda seen: {VICTIM: [], VICTIM + 1: seen[:-3:-1]}.get(len(seen), seen[-1:]),
    # Always one behind, so the only message that never comes is the last of the run.
    "drop_last": lambda seen: seen[-2:-1],
}


@contextmanager
def spoiling(edge, fault):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with closing(HTTPConnection("127.0.0.1", edge.port, timeout=60)) as upstream, suppress(OSError):
                upstream.request("GET", self.path, headers=dict(self.headers))
                response = upstream.getresponse()
                self.send_response(response.status)
                self.end_headers()
                seen = []
                for line in response:
                    if line.startswith(b"data:"):
                        lines = [line]
                        if json.loads(line[5:])["type"] == "message":
                            seen.append(line)
                            lines = FAULTS[fault](seen)
                        self.wfile.write(b"".join(line + b"\n" for line in lines))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
