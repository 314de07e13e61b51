"""Who a visitor is. A real site has its own log-in here; the demo makes up a guest for each browser."""

import re
import secrets
from dataclasses import dataclass

from quart import session

_COLOURS = ("Amber", "Coral", "Indigo", "Jade", "Olive", "Plum", "Rust", "Teal")
_ANIMALS = ("Beaver", "Crane", "Dipper", "Egret", "Heron", "Marten", "Newt", "Otter", "Plover", "Trout")
_GUEST_ID = re.compile(r"guest-([0-9a-f]{12})")


@dataclass(frozen=True)
class Guest:
    id: str
    name: str
    moderator: bool


def current_guest() -> Guest:
    if "id" not in session:
        session["id"] = f"guest-{secrets.token_hex(6)}"
    return Guest(session["id"], name_of(session["id"]), session.get("moderator", False))


def name_of(sender: str) -> str:
    """In place of a table of users, a guest's name follows from the ID."""
    if not (guest := _GUEST_ID.fullmatch(sender)):
        return sender
    animal, colour = divmod(int(guest[1], 16), len(_COLOURS))
    return f"{_COLOURS[colour]} {_ANIMALS[animal % len(_ANIMALS)]}"


def set_moderator(on: bool) -> None:
    """Anyone may try moderating the demo. Do not copy this part."""
    session["moderator"] = on
