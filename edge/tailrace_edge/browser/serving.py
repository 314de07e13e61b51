"""Serves the browser client."""

from hashlib import blake2b
from io import BytesIO

from quart import Blueprint, Response, request, send_file

from .bundle import bundle


def client_blueprint() -> Blueprint:
    blueprint = Blueprint("browser", __name__)
    script = bundle()
    etag = blake2b(script, digest_size=12).hexdigest()  # of the content, so that all edges agree

    @blueprint.get("/v1/client.js")
    async def client() -> Response:
        response = await send_file(BytesIO(script), "text/javascript", cache_timeout=300)
        response.set_etag(etag)
        return await response.make_conditional(request)

    return blueprint
