"""Threads and comments as Disqus and WordPress export them, in one shape."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import unquote

from tailrace.transfer.text import BadInput

from .elements import NOT_AN_EXPORT, Element, Elements
from .tally import Reason

_FIELDS = {
    "/disqus/thread": "@id id link isDeleted",
    "/disqus/post": "@id thread@id parent@id message createdAt isDeleted isSpam isApproved ipAddress"
    " author/name author/username author/isAnonymous author/email author/link",
    "/rss/channel/item": "post_id post_name link status post_password thread_identifier",
    "/rss/channel/item/comment": "comment_id comment_parent comment_content comment_date comment_date_gmt"
    " comment_approved comment_type comment_user_id comment_author comment_author_url comment_author_email"
    " comment_author_IP",
}
_PLUGIN_ID = re.compile(r"([0-9]+) https?://\S+")  # Disqus's WordPress plugin: the post's ID, then its GUID
_APPROVALS: dict[str, Reason | None] = {
    **dict.fromkeys(("1", "true", "approve", "approved")),
    "spam": Reason.SPAM,
    "trash": Reason.DELETED,
    "post-trashed": Reason.DELETED,
}
_TYPES: dict[str, Reason | None] = {
    **dict.fromkeys(("", "comment", "review")),
    "pingback": Reason.PINGBACK,
    "trackback": Reason.PINGBACK,
}
_STATUSES: dict[str, Reason | None] = {**dict.fromkeys(("", "publish", "inherit")), "trash": Reason.DELETED}


@dataclass
class Thread:
    key: str  # what its comments know it by
    id: str
    link: str
    slug: str  # empty if the export has none
    left_out: Reason | None


@dataclass
class Comment:
    source: str
    thread: str
    id: str
    parent: str
    ms: int  # 0 if it has no date that can be read
    html: str
    user: str  # empty for a guest, who could type any name
    name: str
    url: str
    has_email: bool
    has_ip: bool
    left_out: Reason | None


def read(pieces: Iterable[str]) -> Iterator[Thread | Comment]:
    elements = Elements({path: frozenset(fields.split()) for path, fields in _FIELDS.items()})
    for element in elements.read(pieces):
        yield _READERS[element.path.rpartition("/")[2]](element)
    if "rss" in elements.names and elements.names.isdisjoint(("xmlns:wp", "wp:wxr_version", "wp:comment")):
        raise BadInput(1, f"this is an RSS feed, {NOT_AN_EXPORT}; use Tools > Export in WordPress")


def _disqus_thread(thread: Element) -> Thread:
    id = _identifier(thread["id"]) or thread["@id"]
    return Thread(thread["@id"], id, thread["link"], "", Reason.DELETED if _is(thread["isDeleted"]) else None)


def _disqus_comment(post: Element) -> Comment:
    left_out = None
    if _is(post["isSpam"]):
        left_out = Reason.SPAM
    elif _is(post["isDeleted"]):
        left_out = Reason.DELETED
    elif not _is(post["isApproved"] or "true"):
        left_out = Reason.UNAPPROVED
    user = "" if _is(post["author/isAnonymous"]) else post["author/username"]
    return Comment(
        source="disqus",
        thread=post["thread@id"],
        id=post["@id"],
        parent=post["parent@id"],
        ms=_ms(post["createdAt"]),
        html=post.fields.get("message", ""),
        user=user,
        name=post["author/name"] or user,
        url=post["author/link"],
        has_email=bool(post["author/email"]),
        has_ip=bool(post["ipAddress"]),
        left_out=left_out,
    )


def _wordpress_thread(item: Element) -> Thread:
    hidden = Reason.PRIVATE if item["post_password"] else None
    left_out = _STATUSES.get(item["status"].lower(), Reason.PRIVATE) or hidden
    linked = re.search(r"[?&]p=([0-9]+)", item["link"])
    id = item["post_id"] or _identifier(item["thread_identifier"]) or (linked[1] if linked else "")
    return Thread(str(item.number), id, item["link"], unquote(item["post_name"]), left_out)


def _wordpress_comment(comment: Element) -> Comment:
    approval = comment.fields.get("comment_approved", "1").strip().lower()
    kind = _TYPES.get(comment["comment_type"].lower(), Reason.NOTE)
    return Comment(
        source="wordpress",
        thread=str(comment.within),
        id=comment["comment_id"],
        parent=_unless_zero(comment["comment_parent"]),
        ms=_ms(comment["comment_date_gmt"]) or _ms(comment["comment_date"]),
        html=comment.fields.get("comment_content", ""),
        user=_unless_zero(comment["comment_user_id"]),
        name=comment["comment_author"],
        url=comment["comment_author_url"],
        has_email=bool(comment["comment_author_email"]),
        has_ip=bool(comment["comment_author_IP"]),
        left_out=_APPROVALS.get(approval, Reason.UNAPPROVED) or kind,
    )


_READERS: dict[str, Callable[[Element], Thread | Comment]] = {
    "thread": _disqus_thread,
    "post": _disqus_comment,
    "item": _wordpress_thread,
    "comment": _wordpress_comment,
}


def _is(flag: str) -> bool:
    return flag.lower() in ("true", "1")


def _unless_zero(id: str) -> str:
    return "" if id == "0" else id


def _identifier(text: str) -> str:
    return found[1] if (found := _PLUGIN_ID.fullmatch(text)) else text


def _ms(date: str) -> int:
    """A date with no zone is in UTC. WordPress writes a missing one as zeros."""
    try:
        time = datetime.fromisoformat(date)
    except ValueError:
        return 0
    return max(0, round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000))
