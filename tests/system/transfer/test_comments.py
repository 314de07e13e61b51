"""A site's old comments, imported from Disqus and WordPress into a running stack."""

import gzip
import time

import pytest

from tests.support import Sse, unique
from tests.support.comment_exports import START, at, comment, disqus, item, post, thread, wordpress

from .conftest import flags_of

pytestmark = pytest.mark.anyio


@pytest.fixture
def name():
    return unique().partition(":")[2]


async def messages(stack, channel):
    return (await stack.history(channel, limit=1000))["messages"]


async def texts(stack, channel):
    return [each["data"]["text"] for each in await messages(stack, channel)]


async def test_a_disqus_export_becomes_threads_in_order_with_their_replies(new, mover, name):
    export = disqus(
        post(14, 40, "to spam", parent=13),
        post(21, 10, "first", thread=2),
        post(12, 20, "<p>a &amp; b</p>", parent=21, user="ann", name="Ann"),
        post(13, 30, "buy", parent=12, isSpam="true"),
        post(11, 10, "first"),
        post(11, 10, "first"),
        post(15, 40, "to nothing", parent=5, thread=2),
        post(16, 50, "egg", parent=17),
        post(17, 60, "hen", parent=16),
        post(18, 70, "regret", isDeleted="true"),
        post(19, 70, thread=3),
        post(20, 70, createdAt="soon"),
        thread(1, name),
        thread(2, name, "http://example.com/a-post/"),
    )
    said = mover.import_(new, gzip.compress(export))
    assert said.splitlines() == [
        "Left out 1 comment marked as spam.",
        "Left out 1 comment marked as deleted.",
        "Left out 1 comment with no date that can be read.",
        "Left out 1 comment of threads that are not in the export.",
        "Left out 2 comments that the export has twice.",
        "Left out 12 e-mail addresses and 12 IP addresses.",
        "Joined threads that --into gives the same name, in 1 channel.",
        "Imported 6 new comments into 1 channel.",
    ]
    found = await messages(new, f"comments:{name}")
    assert found[1] == {
        "type": "message",
        "channel": f"comments:{name}",
        "id": at(20, 2),
        "data": {"text": "a & b", "html": "<p>a &amp; b</p>", "old_id": "12"}
        | {"parent": at(10, 1), "old_parent": "11"},
        "sender": "disqus:ann",
        "info": {"name": "Ann", "imported": "disqus:12"},
    }
    assert [(each["id"], each["data"]["parent"], "parent_left_out" in each["data"]) for each in found] == [
        (at(10, 1), None, False),
        (at(20, 2), at(10, 1), False),
        (at(40, 3), at(20, 2), True),
        (at(40, 4), None, True),
        (at(50, 5), None, True),
        (at(60, 6), at(50, 5), False),
    ]
    stored = mover.export(new, "--channel", f"comments:{name}")
    assert not any(word in stored for word in (b"guest@", b"192.0.2", b"buy", b"regret"))
    async with Sse(new.edge).subscribe(f"comments:{name}", after=at(50, 5)) as events:
        [live] = await new.publish(f"comments:{name}", ["live"])
        assert [each["id"] for each in await events.take(2)] == [at(60, 6), live]


async def test_a_wordpress_export_leaves_out_what_its_site_did_not_show(new, mover, name, tmp_path):
    shown = [
        comment(2, 5, "two", user_id=3, type="comment"),
        comment(1, 0, "one", date_gmt="0000-00-00 00:00:00"),
    ]
    unshown = [comment(n, 9, approved=each) for n, each in enumerate(["0", "spam", "trash"], 3)]
    others = [comment(n, 9, type=each) for n, each in enumerate(["pingback", "trackback", "order_note"], 6)]
    export = wordpress(
        item(7, *shown, *unshown, *others, post_name=name),
        item(8, comment(20, 0), status="private", post_name=name),
        item(9, comment(21, 0), post_password="secret", post_name=name),
    )
    (tmp_path / "site.xml").write_bytes(export)
    words = "site.xml", "--into", "all:{slug}", "--sender", "u{user}", "--event", "comment"
    said = mover.import_(new, b"", *words, "--dry-run")
    assert "Would import 2 new comments" in said and f"'all:{name}'" in said
    assert await messages(new, f"all:{name}") == []
    said = mover.import_(new, b"", *words)
    for count in ["1 comment not approved", "1 comment marked as spam", "1 comment marked as deleted"]:
        assert count in said
    for count in ["2 comments of type pingback", "1 comment of another type", "2 comments on posts that are"]:
        assert count in said
    found = await messages(new, f"all:{name}")
    assert [(each["id"], each.get("sender"), each["event"]) for each in found] == [
        (at(5, 1), "u3", "comment"),
        (at(7200, 2), None, "comment"),
    ]


async def test_a_later_export_adds_what_is_new_and_brings_nothing_back(new, mover, name):
    channel, start = f"comments:{name}", [thread(1, name), post(1, 10, "one"), post(3, 30, "three")]
    mover.import_(new, disqus(*start, post(2, 20, "two"), post(7, 15, isApproved="false")))
    longer = [*start, post(2, 20, "two", isSpam="true"), post(4, 30, "four", parent=1), post(5, 50, "five")]
    said = mover.import_(new, disqus(*longer))
    assert "Imported 2 new comments into 1 channel, beside 3 already there." in said
    assert f"as spam, deleted or not approved, such as {at(20, 2)}" in said
    assert (await messages(new, channel))[3]["data"]["parent"] == at(10, 1)

    await new.retract(channel, at(30, 3), at(50, 5))
    await new.edit(channel, at(10, 1), {"text": "One"})
    await new.publish(channel, [{"text": "live"}])
    said = mover.import_(new, disqus(*longer))
    assert "Left out 2 comments since retracted" in said and "Imported 0 new comments" in said
    said = mover.import_(new, disqus(*longer, post(6, 60, "late")), status=1)
    assert (
        f"Cannot add 1 comment older than the channel's last entry, such as 'disqus:6' in '{channel}'" in said
    )
    assert await texts(new, channel) == ["One", "two", "four", "live"]

    await new.erase(channel)
    assert "Left out 4 comments since retracted, erased" in mover.import_(new, disqus(*longer))
    assert await texts(new, channel) == []


async def test_a_rule_that_would_hide_comments_stops_the_import_first(new, mover, name):
    export = disqus(thread(1, name), *(post(n, n, f"c{n}") for n in range(1, 6)))
    said = mover.import_(new, export, "--into", "week:{id}", status=1)
    assert (
        "The keep_for of the rule 'week:*' would hide 5 comments" in said and "Nothing was imported" in said
    )
    said = mover.import_(new, export, "--into", "keep3:{id}", "--despite-rules")
    assert "The keep_messages of the rule 'keep3:*' would hide 2 comments" in said
    assert await texts(new, f"keep3:{name}") == ["c3", "c4", "c5"]
    assert new.redis.call("KEYS", f"*week:{name}") == []
    assert "No rule matches 1 channel" in mover.import_(new, export, "--into", "unruled:{id}")


async def test_what_cannot_be_added_is_named_and_the_rest_is_imported(new, mover, name):
    many = [post(n, 3000 - n, f"c{n}", parent=n + 1) for n in range(1, 2500)]
    faulty = [
        post(9001, int(time.time()) - START + 86400),
        post(9002, 0, "x" * 140_000),
        post(9003, 0, thread=2),
    ]
    export = disqus(thread(1, name), thread(2, "a*b"), post(2500, 0, "é" * 40_000), *many, *faulty)
    said = mover.import_(new, export, status=1)
    for cause in ["dated in the future", "over 128 KiB", "of threads that --into cannot name"]:
        assert f"Cannot add 1 comment {cause}" in said
    assert (await new.info(f"comments:{name}"))["messages"] == 2500
    first, second = (await new.history(f"comments:{name}", after="0", limit=2))["messages"]
    assert (first["data"]["text"], second["data"]["parent"]) == ("é" * 40_000, first["id"])
    assert "beside 2,500 already there" in mover.import_(new, export, status=1)


def test_a_mistake_imports_nothing(new, mover, name):
    export = disqus(thread(1, name), post(1, 0), post(2, 0))
    said = mover.import_(new, export[:-40], status=1)
    assert "cut short" in said and "Nothing was imported" in said
    assert new.redis.call("KEYS", f"*{name}") == []
    for words, cause in [
        (["--into", "c:{title}"], "there are {id}, {slug}, {path}, {link}"),
        (["--sender", "admin"], "it needs a field, such as {user}"),
        (["--dry-run"], "--dry-run is for a Disqus or WordPress export"),
    ]:
        assert cause in mover.run("import", *flags_of(new), *words, stdin=b"{}", status=2)
