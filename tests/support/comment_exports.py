"""Small Disqus and WordPress exports, in the shape that those write."""

from datetime import UTC, datetime

START = 1_400_000_000  # in May 2014


def at(second, n):
    """The ID of a channel's nth message, written `second` seconds after START."""
    return f"{(START + second) * 1000}-{n}"


def _date(second):
    return datetime.fromtimestamp(START + second, UTC)


def _tags(prefix="", **fields):
    return "".join(f"<{prefix}{name}>{value}</{prefix}{name}>\n" for name, value in fields.items())


def disqus(*parts):
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n'
        '<disqus xmlns="http://disqus.com" xmlns:dsq="http://disqus.com/disqus-internals">\n'
        f"{''.join(parts)}</disqus>\n"
    ).encode()


def thread(key, id, link="https://example.com/a-post/", **fields):
    return f'<thread dsq:id="{key}">\n{_tags(id=id, link=link, **fields)}</thread>\n'


def post(id, second, html="hi", *, thread=1, parent=None, user=None, name="Guest", **fields):
    author = _tags(email="guest@example.com", name=name, isAnonymous=str(user is None).lower())
    fields = {"createdAt": f"{_date(second):%Y-%m-%dT%H:%M:%SZ}", "isSpam": "false", **fields}
    return (
        f'<post dsq:id="{id}">\n<id/>\n<message><![CDATA[{html}]]></message>\n'
        + _tags(author=author + (_tags(username=user) if user else ""), ipAddress="192.0.2.7", **fields)
        + f'<thread dsq:id="{thread}"/>\n'
        + (f'<parent dsq:id="{parent}"/>\n' if parent else "")
        + "</post>\n"
    )


def wordpress(*items):
    return (
        '<?xml version="1.0" encoding="UTF-8" ?>\n'
        '<rss version="2.0" xmlns:wp="http://wordpress.org/export/1.2/">\n'
        f"<channel>\n<link>https://example.com</link>\n{''.join(items)}</channel>\n</rss>\n"
    ).encode()


def item(id, *comments, link="https://example.com/a-post/", **fields):
    fields = {"post_id": id, "post_name": "a-post", "status": "publish", **fields}
    return f"<item>\n{_tags(link=link)}{''.join(comments)}{_tags('wp:', **fields)}</item>\n"


def comment(id, second, html="hi", **fields):
    fields = {
        "id": id,
        "author": "Guest",
        "author_email": "guest@example.com",
        "author_IP": "192.0.2.7",
        "date": f"{_date(second + 7200):%Y-%m-%d %H:%M:%S}",
        "date_gmt": f"{_date(second):%Y-%m-%d %H:%M:%S}",
        "content": f"<![CDATA[{html}]]>",
        "approved": 1,
        "parent": 0,
        "user_id": 0,
        **fields,
    }
    return f"<wp:comment>\n{_tags('wp:comment_', **fields)}</wp:comment>\n"
