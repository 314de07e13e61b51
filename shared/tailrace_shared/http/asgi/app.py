"""The Quart app: ordinary blueprints, and one view for the route table.

The service admits every request, so blueprints share its limits, CORS, and answers to OPTIONS and mistakes.
"""

from collections.abc import Iterable

import quart
from werkzeug.exceptions import HTTPException

from tailrace_shared.http.response import Response
from tailrace_shared.http.routes import failure

# Quart's router merges slashes, mangles bad UTF-8 and fails on odd targets. So requests for the route table
# reach Quart under this one path, which no client can send, and the table reads the target as it was sent.
TABLE_PATH = "/route table"


def create_app(blueprints: Iterable[quart.Blueprint]) -> quart.Quart:
    app = quart.Quart("tailrace", static_folder=None)
    app.config.update(PROVIDE_AUTOMATIC_OPTIONS=False)
    app.url_map.strict_slashes = app.url_map.merge_slashes = False
    for blueprint in blueprints:
        app.register_blueprint(blueprint)

    @app.get(TABLE_PATH)
    async def table() -> quart.Response:
        return as_quart(await quart.request.scope["state"]["ask_table"]())

    @app.errorhandler(Exception)
    async def explain(error: Exception) -> quart.Response | HTTPException:
        return error if isinstance(error, HTTPException) else as_quart(failure(error))

    return app


def as_quart(response: Response) -> quart.Response:
    result = quart.Response(response.body, response.status)
    result.headers.clear()
    for line in response.headers.decode("latin-1").splitlines():
        result.headers.add(*line.split(": ", 1))
    return result
