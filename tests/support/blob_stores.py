"""The two kinds of store for blobs, with what a test does to them behind the servers' backs."""

import json
import os
import re
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from tailrace.local.programs import ProgramMissing, fetch_program

from .ports import free_port
from .process import Process
from .programs import unavailable

KEY, SECRET, BUCKET = "test-key", "test-secret", "blobs"


class Seaweed(Process):
    """SeaweedFS as an S3 server, all on loopback. A bucket is made by the first write to it."""

    def __init__(self, folder):
        try:
            weed = fetch_program("weed", "seaweedfs")
        except ProgramMissing as missing:
            unavailable(str(missing))
        credentials = [{"accessKey": KEY, "secretKey": SECRET}]
        identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        port, self._metrics_port = free_port(), free_port()
        flags = {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.raftHashicorp": "true",  # it elects itself sooner
            "master.electionTimeout": "1s",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 100,
            "volume.minFreeSpace": 0,
            "metricsPort": self._metrics_port,
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.port": port,
            "s3.port.grpc": free_port(),
            "s3.port.iceberg": 0,
        }
        for part in "master", "volume", "filer":
            flags |= {f"{part}.port": free_port(), f"{part}.port.grpc": free_port()}
        self._ports = [value for name, value in flags.items() if ".port" in name]
        command = [weed, "server", *(f"-{name}={value}" for name, value in flags.items())]
        super().__init__(command, port=port, log_path=folder / "seaweed.log", env={"HOME": str(folder)})
        self.url = f"http://127.0.0.1:{port}"

    def __exit__(self, *_):
        self.kill()
        for port in self._ports:  # no flag moves these
            for socket in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                socket.unlink()

    def objects(self, bucket, path=None):
        return S3Store(
            bucket,
            prefix=path,
            endpoint=self.url,
            region="us-east-1",
            access_key_id=KEY,
            secret_access_key=SECRET,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def is_ready(self):
        """For 15 seconds after its election it holds up writes that come together."""
        if not super().is_ready():
            return False
        with suppress(BaseError, OSError), ThreadPoolExecutor(8) as pool:
            self.objects(BUCKET).put("ready", b"x")
            return all(pool.map(lambda n: self.objects(BUCKET).put(f"ready{n}", b"x" * 70_000), range(32)))
        return False

    def gets(self):
        """How many GETs of objects it has answered."""
        text = httpx.get(f"http://127.0.0.1:{self._metrics_port}/metrics", trust_env=False).text
        return sum(map(int, re.findall(r'(?m)^SeaweedFS_s3_request_total\{.*type="GET"\} (\d+)', text)))


class WithoutBulkDelete(ThreadingHTTPServer):
    """In front of an S3 server, it refuses `POST ?delete`, as some providers do."""

    def __init__(self, upstream):
        class Handler(BaseHTTPRequestHandler):
            def relay(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                answer = httpx.Response(501)
                if self.command != "POST":
                    request = {"headers": self.headers.items(), "content": body, "trust_env": False}
                    answer = httpx.request(self.command, upstream.url + self.path, **request)
                self.send_response(answer.status_code)
                for name in {"etag", "last-modified"} & answer.headers.keys():
                    self.send_header(name, answer.headers[name])
                self.send_header("content-length", len(answer.content))
                self.end_headers()
                self.wfile.write(answer.content)

            do_GET = do_PUT = do_POST = do_DELETE = relay

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Place:
    """What `--blobs` names. `options` are for a `Stack`."""

    @contextmanager
    def unreachable(self):
        """Until the block ends, or `bring_back` is called."""
        with ExitStack() as outage:
            self._take_away(outage)
            self.bring_back = outage.close
            yield

    def paths(self):
        return {each["path"] for chunk in self.objects.list() for each in chunk}

    def orphan_beside(self, path):
        """Leave a blob as the writer of `path` does when it dies before the append."""
        orphan = path[:-22] + uuid.uuid4().hex[:22]
        self.objects.put(orphan, b"an orphan")
        return orphan

    def holding(self, text):
        """The paths of the blobs that have `text` in them."""
        found = set()
        for path in self.paths():
            with suppress(FileNotFoundError):
                if text.encode() in bytes(self.objects.get(path).bytes()):
                    found.add(path)
        return found


class Folder(Place):
    def __init__(self, path):
        self.path = path
        self.objects = LocalStore(path, mkdir=True)
        self.options = {"flags": ["--blobs", path]}

    def _take_away(self, outage):
        outage.callback(self.path.rename(self.path.with_name("away")).rename, self.path)


class Bucket(Place):
    def __init__(self, server, bucket=BUCKET):
        path = f"a/{uuid.uuid4().hex}"
        self.server = server
        self.objects = server.objects(bucket, path)
        env = dict.fromkeys(name for name in os.environ if name.startswith("AWS_")) | {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": server.url,
            "NO_PROXY": "127.0.0.1",
        }
        self.options = {"flags": ["--blobs", f"s3://{bucket}/{path}"], "env": env}

    def _take_away(self, outage):
        outage.enter_context(self.server.paused())
        os.waitpid(self.server.pid, os.WUNTRACED)  # its other threads run on for a moment
