"""Who a visitor is. A real site has its own log-in here; the demo makes up a guest for each browser."""

import secrets
from dataclasses import dataclass

from quart import session

_COLOURS = ("Amber", "Coral", "Indigo", "Jade", "Olive", "Plum", "Rust", "Teal")
_ANIMALS = ("Beaver", "Crane", "Dipper", "Egret", "Heron", "Marten", "Newt", "Otter", "Plover", "Trout")


@dataclass(frozen=True)
class Guest:
    id: str
    name: str
    moderator: bool


def current_guest() -> Guest:
    if "id" not in session:
        session["id"] = f"guest-{secrets.token_hex(6)}"
        session["name"] = f"{secrets.choice(_COLOURS)} {secrets.choice(_ANIMALS)}"
    return Guest(session["id"], session["name"], session.get("moderator", False))


def set_moderator(on: bool) -> None:
    """Anyone may try moderating the demo. Do not copy this part."""
    session["moderator"] = on
