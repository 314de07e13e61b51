"""Edits, retractions and held posts are counted by who made them."""

import pytest

from tests.support import HttpPoster, Site, token
from tests.support.scraping import Scrape, metered

pytestmark = pytest.mark.anyio

RULE = '[[channels]]\nmatch = "*"\npublish = "token"\nauthors_may = ["edit", "retract"]\nfilter_url = "{}"\n'


async def test_each_is_counted_and_a_refusal_is_not(build_stack):
    with Site(lambda call: (202 if call.json()["data"] == "hold" else 204, b"")) as site:
        stack = build_stack(config=RULE.format(site.url), writers=0, edges=0)
        writer, client = metered(stack.add_writer), HttpPoster(stack.add_edge())
        ann, bob = token(sub="ann", publish=["c"]), token(sub="bob", publish=["c"])
        first, second, third = [(await client.post("c", number, token=ann)).id for number in range(3)]
        await client.post("c", "hold", token=ann)
        for data, author in ("new", ann), ("new", ann), ("newer", ann), ("hold", ann), ("new", bob):
            await client.edit("c", first, data, token=author, key=data)
    await stack.edit("c", first, "newest")
    await stack.retract("c", first)
    for id, credential in (second, bob), (second, ann), (third, token(moderate=["c"])):
        await client.retract("c", id, token=credential)

    scrape = Scrape(writer)
    assert [scrape("edits_total", by=by) for by in ("backend", "author")] == [1, 2]
    assert [scrape("retractions_total", by=by) for by in ("backend", "author", "moderator")] == [1, 1, 1]
    assert scrape("held_total") == 2
