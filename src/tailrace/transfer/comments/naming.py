"""The names of imported comments' channels and senders, from the templates of --into and --sender."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import SplitResult, unquote, urlsplit

from tailrace_shared.model.names import check_channel
from tailrace_shared.model.problems import Problem, quoted

from .sources import Thread

THREAD_FIELDS, USER_FIELDS = ("id", "slug", "path", "link"), ("user", "source")
_FIELD = re.compile(r"\{([^{}]*)\}")
_TRACKING = re.compile(r"(utm_\w+|fbclid|gclid)=")
_PAGE_ENDING = re.compile(r"(/index)?\.(html?|php|aspx?)$")


def check_template(template: str, fields: Sequence[str], needed: Sequence[str]) -> str:
    """Without one of the fields `needed`, everything would get the same name."""
    used = _FIELD.findall(template)
    if unknown := [name for name in used if name not in fields]:
        known = ", ".join(f"{{{name}}}" for name in fields)
        raise Problem("bad_parameter", f"{quoted(unknown[0])} is not a field; there are {known}")
    if not set(used) & set(needed):
        raise Problem("bad_parameter", f"it needs a field, such as {{{needed[0]}}}")
    check_channel(_FIELD.sub("x", template))
    return template


def filled(template: str, values: Mapping[str, str]) -> str:
    if empty := [name for name in _FIELD.findall(template) if not values[name]]:
        raise Problem("bad_channel", f"it has no {{{empty[0]}}}")
    return _FIELD.sub(lambda found: values[found[1]], template)


def channel_of(thread: Thread, template: str) -> str:
    link = split_link(thread.link)
    # The query may be all that tells two pages apart, as in /?p=7.
    query = "&".join(part for part in link.query.split("&") if not _TRACKING.match(part))
    path = unquote((link.path or "/") + (f"?{query}" if query else "")) if link.netloc or link.path else ""
    slug = thread.slug or unquote(_PAGE_ENDING.sub("", link.path).rstrip("/").rpartition("/")[2])
    return check_channel(filled(template, {"id": thread.id, "slug": slug, "path": path, "link": thread.link}))


def split_link(link: str) -> SplitResult:
    try:
        return urlsplit(link)
    except ValueError:
        return urlsplit("")
