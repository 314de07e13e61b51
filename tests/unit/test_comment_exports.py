"""Reading Disqus and WordPress exports as they really come, and what their comments become."""

import gzip
import io
import json
import tracemalloc
from itertools import chain

import pytest

from tailrace.transfer.comments import mending, sources
from tailrace.transfer.comments.content import plain_text
from tailrace.transfer.comments.naming import channel_of
from tailrace.transfer.comments.spill import fill, spill
from tailrace.transfer.comments.tally import Reason, Tally
from tailrace.transfer.opening import opened
from tailrace.transfer.text import BadInput
from tailrace_shared.model.transfer import TransferError
from tests.support.comment_exports import START, comment, disqus, item, post, thread, wordpress

TEXT = "café &amp; <b>crème</b> &nbsp; <!-- R&D"
SAMPLE = wordpress(item(7, comment(1, 0, TEXT)))


class Trickle(io.BytesIO):
    """A pipe at its slowest."""

    def read1(self, size=-1):
        return super().read1(min(size, 1))


def read(data, source=io.BytesIO):
    content, is_xml = opened(source(data))
    assert is_xml
    return list(sources.read(mending.Mender(content).pieces()))


def spilled(data):
    """The tally, and the sender and info of each comment that may be imported."""
    tally = Tally()
    with spill() as db:
        fill(db, read(data), "c:{id}", "{source}:{user}", (), tally)
        rows = db.execute("SELECT sender, info FROM comments WHERE left_out IS NULL").fetchall()
    return tally, [(sender, json.loads(info)) for sender, info in rows]


SAVED = {
    "gzip": gzip.compress(SAMPLE, mtime=0),
    "BOM and CRLF": b"\xef\xbb\xbf" + SAMPLE.replace(b"\n", b"\r\n"),
    "UTF-16": SAMPLE.decode().encode("utf-16"),
    "Latin-1": SAMPLE.decode().replace("UTF-8", "ISO-8859-1").encode("latin-1"),
    "no declaration": SAMPLE.partition(b"\n")[2],
    "blank lines first": b"\n\n " + SAMPLE,
    "a PHP warning first": b"Warning: <b>headers</b> already sent<br />\n" + SAMPLE,
    "a page after": SAMPLE + b"<!DOCTYPE html><p>Cached & served",
    "undeclared prefixes": SAMPLE.replace(b"<item>", b'<item><atom:link href="x"/>'),
    "HTML's entities": SAMPLE.replace(b"<item>", b"<item><title>Q&A &nbsp;&what; &#0;&#x1b;\x0b</title>"),
    "CDATA in a comment": SAMPLE.replace(b"<item>", b"<item><!-- <![CDATA[ --><title>Q&A</title>"),
}


@pytest.mark.parametrize("form", SAVED)
def test_an_export_is_read_however_it_was_saved(form, monkeypatch):
    expected = read(SAMPLE)
    assert (expected[0].html, expected[0].ms) == (TEXT, START * 1000)
    assert read(SAVED[form]) == read(SAVED[form], Trickle) == expected
    for size in range(120, 170):  # so that every mark is split between two pieces
        monkeypatch.setattr(mending, "_PIECE_CHARS", size)
        assert read(SAVED[form]) == expected


def test_what_xml_forbids_is_mended_in_place():
    data = disqus(post(1, 0, "a\x08b?c", name="Tom & Jerry&hellip;")).replace(b"b?c", b"b\xffc")
    [found] = read(data.replace(b'<thread dsq:id="1"/>', b"<thread dsq:id=15/>"))
    assert (found.html, found.name, found.thread) == ("a b\ufffdc", "Tom & Jerry…", "15")


REFUSED = {
    "has a DOCTYPE": b'<!DOCTYPE disqus [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><disqus>&b;</disqus>',
    "may be a web page": b"<!DOCTYPE html><html>This link has expired</html>",
    "starts with 'feed'": b"<feed></feed>",
    "an RSS feed": b"<rss><channel><item><link>x</link></item></channel></rss>",
    "line 6: the XML is broken": b"\n\n" + disqus("\n<post></thread>"),
    "cut short: it stops": SAMPLE[:-30],
    "gzip file is damaged or cut short": SAVED["gzip"][:-4],
    "line 5: a second export": disqus() + disqus(),
    "unzip it": b"PK\x03\x04",
    "'base64' is not known": SAMPLE.replace(b"UTF-8", b"base64"),
    "more than 100 deep": disqus("<a>" * 200),
    "10,000 different names": disqus(*(f"<a{n}/>" for n in range(10_001))),
    "longer than 1 MiB": disqus(f'<a b="{"c" * 1_300_000}"/>'),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_anything_else_is_refused_by_its_cause(cause):
    with pytest.raises((BadInput, TransferError), match=cause):
        read(REFUSED[cause])


def test_memory_does_not_grow_with_the_file():
    start, end = wordpress(item(7, "|")).decode().split("|")
    comments = (comment(n, -n, "word " * 4000) for n in range(500))
    endless = chain(["<wp:comment><wp:comment_content>"], ["x" * 50_000] * 200)
    pieces = chain([start], comments, endless, ["</wp:comment_content></wp:comment>", end])
    tracemalloc.start()
    try:
        with spill() as db:
            fill(db, sources.read(pieces), "c:{id}", "{user}", (), Tally())
            kinds = dict(db.execute("SELECT left_out, count(*) FROM places GROUP BY 1"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert kinds == {None: 500, Reason.LONG: 1}
    assert peak < 3_000_000  # of 20 MB


def test_only_a_login_makes_a_sender_and_no_address_is_kept():
    guest = post(2, 0, name="ann").replace("</author>", "<username>ann</username></author>")
    _, authors = spilled(disqus(post(1, 0, user="ann", name="Ann"), guest))
    assert authors == [
        ("disqus:ann", {"name": "Ann", "imported": "disqus:1"}),
        (None, {"name": "ann", "imported": "disqus:2"}),
    ]
    none = {"author_email": "", "author_IP": ""}
    comments = [
        comment(1, 0, user_id=3, author="A &amp;amp; B", author_url="https://example.com/?a&amp;b", **none),
        comment(2, 0, author="ann@example.com", author_url="javascript:alert(1)", **none),
        comment(3, 0, author="192.0.2.7", author_url="http://ann@example.com", **none),
    ]
    tally, authors = spilled(wordpress(item(7, *comments)))
    assert authors == [
        ("wordpress:3", {"name": "A & B", "url": "https://example.com/?a&b", "imported": "wordpress:1"}),
        (None, {"imported": "wordpress:2"}),
        (None, {"imported": "wordpress:3"}),
    ]
    assert (tally.emails, tally.ips) == (2, 1)


@pytest.mark.parametrize(
    ("id", "link", "template", "channel"),
    [
        ("intro", "https://example.com/", "c:{id}", "c:intro"),
        ("", "https://example.com/", "c:{id}", "c:99"),
        ("198 https://example.com/?p=198", "", "c:{id}", "c:198"),
        ("", "https://example.com/2014/caf%C3%A9/index.html#top", "c:{slug}", "c:café"),
        ("", "http://example.com/a/?utm_source=x", "c:{path}", "c:/a/"),
        ("", "http://example.com?p=7", "c:{path}", "c:/?p=7"),
        ("{slug}", "http://example.com/a", "{id} {link}", "{slug} http://example.com/a"),
    ],
)
def test_a_thread_is_named_as_its_site_knows_it(id, link, template, channel):
    [found] = read(disqus(thread(99, id, link)))
    assert channel_of(found, template) == channel


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<p>One<br>two</p><p>1 &lt; 2 &amp; AT&T</p>", "One\ntwo\n\n1 < 2 & AT&T"),
        ("One<br />\ntwo\n\n  three <3 AT&T", "One\ntwo\n\n  three <3 AT&T"),
        ('<a href="https://example.com/long">https://example.com/l...</a>', "https://example.com/long"),
        ('<a href="https://example.com/">see</a> <a href="#x">it</a>', "see (https://example.com/) it"),
        ("<ul><li>a</li>\n<li>b</li></ul><script>alert(1)</script><![if x]>", "a\nb\n\n<![if x]>"),
    ],
)
def test_a_comment_has_its_words_as_plain_text(html, text):
    assert plain_text(html) == text
