"""A folder served as a read-only bucket, so that each request to the store can be counted from outside."""

import re
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from loadtest.bench.servers import Stack

DELAY_SECONDS = 0.02  # as a bucket in the same region takes, so that readers overlap
_BUCKET = "counted"


class CountedStore(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, stack: Stack, folder: Path) -> None:
        """The stack's servers use it from their next start."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.answers: list[int] = []  # the bytes of each
        threading.Thread(target=self.serve_forever, daemon=True).start()
        stack.callback(self.server_close)
        stack.callback(self.shutdown)
        stack.flags = ["--blobs", f"s3://{_BUCKET}"]
        stack.environment = {
            "AWS_ACCESS_KEY_ID": "unchecked",
            "AWS_SECRET_ACCESS_KEY": "unchecked",
            "AWS_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server_port}",
            "NO_PROXY": "127.0.0.1",
        }


class _Handler(BaseHTTPRequestHandler):
    server: CountedStore

    def do_GET(self) -> None:
        time.sleep(DELAY_SECONDS)
        path = unquote(urlsplit(self.path).path).removeprefix(f"/{_BUCKET}").lstrip("/")
        file = (self.server.folder / path).resolve()
        if not path:
            self._answer(200, b"<ListBucketResult></ListBucketResult>", {})
        elif file.is_relative_to(self.server.folder.resolve()) and file.is_file():
            self._send(file)
        else:
            self._answer(404, b"", {})

    def do_HEAD(self) -> None:
        self.do_GET()

    def _send(self, file: Path) -> None:
        size, asked = file.stat().st_size, re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        first, last = (int(asked[1]), min(int(asked[2]), size - 1)) if asked else (0, size - 1)
        headers = {"ETag": '"unchanged"', "Last-Modified": formatdate(file.stat().st_mtime, usegmt=True)}
        if asked:
            headers["Content-Range"] = f"bytes {first}-{last}/{size}"
        with file.open("rb") as opened:
            opened.seek(first)
            self._answer(206 if asked else 200, opened.read(last + 1 - first), headers)

    def _answer(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        self.server.answers.append(len(body))
        self.send_response_only(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
