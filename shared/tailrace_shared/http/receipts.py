"""The answers to an edit and to a held post, which an edge repeats as the writer gave them."""

from tailrace_shared.model import jsontext
from tailrace_shared.model.positions import Position

from .response import Response


def edited(channel: str, edit_id: str, target: Position) -> Response:
    return Response(200, jsontext.encode({"channel": channel, "id": edit_id, "target": str(target)}))


def held(channel: str) -> Response:
    return Response(202, jsontext.encode({"channel": channel, "held": True}))
