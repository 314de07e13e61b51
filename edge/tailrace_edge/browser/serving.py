"""Serves the browser client."""

import gzip
from hashlib import blake2b
from io import BytesIO

from quart import Blueprint, Response, request, send_file

from tailrace_shared.http.compression import accepts_gzip

from .bundle import bundle


def client_blueprint() -> Blueprint:
    blueprint = Blueprint("browser", __name__)
    script = bundle()
    etag = blake2b(script, digest_size=12).hexdigest()  # of the content, so that all edges agree
    compressed = gzip.compress(script, mtime=0)

    @blueprint.get("/v1/client.js")
    async def client() -> Response:
        encoded = accepts_gzip(request.headers.get("accept-encoding", "").encode())
        body = BytesIO(compressed if encoded else script)
        response = await send_file(body, "text/javascript", cache_timeout=300)
        response.set_etag(etag, weak=True)  # it covers both encodings
        response.vary.add("accept-encoding")
        if encoded:
            response.content_encoding = "gzip"
        return await response.make_conditional(request)

    return blueprint
