"""The scripts, their nginx.conf, and what counts as a position in an answer."""

import inspect
import re
from pathlib import Path

from tests.support.differential import Suite

from . import access, positions, publishing, sockets, subscribing

_TAGS = r"(?:\[\d+\]|\d+|-)(?:,(?:\[\d+\]|\d+|-))*"


def _slots(match):
    """Which slot is bracketed tells a client the message's channel, so that much is compared."""
    return re.sub(r"\d+|-", "N", match[0])


def _mask(key, text):
    if key.endswith(("header etag", "header x-tag")):
        text = re.sub(f"^{_TAGS}$", _slots, text)
    text = re.sub(rf"\b\d{{10}}:{_TAGS}|(?<=\nEtag: ){_TAGS}", _slots, text)
    text = re.sub(r"\w{3}, \d\d \w{3} 2\d{3} [\d:]{8} GMT", "<date>", text)
    text = re.sub(r'(requested(?:": |: |>))\d+', r"\1<seconds>", text)
    return re.sub(r"(boundary=|--)[\w./]{32}", r"\1<boundary>", text)


# Each public function of these modules is a script.
SUITE = Suite(
    conf=Path(__file__).with_name("site.conf").read_text(),
    scripts=[
        script
        for module in (publishing, subscribing, positions, sockets, access)
        for name, script in inspect.getmembers(module, inspect.isfunction)
        if script.__module__ == module.__name__ and name[0] != "_" and script is not access.application
    ],
    writer_paths=r"/pub\b",
    mask=_mask,
    application=access.application,
)
