"""Serves the console's files, and exchanges the ticket of `tailrace dev` for the API key."""

from functools import partial
from hashlib import blake2b
from pathlib import Path

from quart import Blueprint, Response, jsonify, request

from tailrace_shared.config.secrets import is_among
from tailrace_shared.config.settings import InForce
from tailrace_shared.model.problems import Problem

_STATIC = Path(__file__).with_name("static")
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}


def console_blueprint(in_force: InForce, ticket: bytes | None) -> Blueprint:
    """Every address in the page is relative, so a proxy may put any prefix before them."""
    blueprint = Blueprint("console", __name__)

    # A rule for each file, not a static folder: a location's pattern yields only to a literal path.
    files = {
        f"/console/{file.relative_to(_STATIC).as_posix()}": (file, _TYPES[file.suffix])
        for file in _STATIC.rglob("*")
        if file.suffix in _TYPES and not file.name.startswith(".")
    }
    files["/console"] = _STATIC / "index.html", "text/html"
    for number, (path, (file, mimetype)) in enumerate(files.items()):
        blueprint.add_url_rule(path, f"file{number}", partial(_send, file.read_bytes(), mimetype))

    @blueprint.get("/console/")
    async def without_slash() -> Response:
        return Response("", 308, {"location": "../console"})

    if ticket is not None:

        @blueprint.post("/console/ticket")
        async def exchange() -> Response:
            offered = request.headers.get("authorization", "").removeprefix("Bearer ")
            if not is_among(offered.encode(), [ticket]):
                raise Problem("unauthorized", "this ticket is not from the `tailrace dev` that is running")
            response = jsonify(key=in_force.settings.secrets.api_keys[0].decode())
            response.cache_control.no_store = True
            return response

    @blueprint.after_request
    async def confine(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return blueprint


async def _send(body: bytes, mimetype: str) -> Response:
    response = Response(body, mimetype=mimetype)
    response.set_etag(blake2b(body, digest_size=12).hexdigest())  # of the content, so that all writers agree
    response.cache_control.no_cache = True
    return await response.make_conditional(request)
