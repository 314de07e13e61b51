"""Listing channels and senders, the status and a channel's rule."""

from tailrace import Draft, ListedSender, SenderInfo, SendersPage
from tests.support import token, unique
from tests.support.inside import on_the_bus


def test_channels_come_by_the_page_or_all_together(client):
    stem = unique()
    names = [f"{stem}:{n:04}" for n in range(1001)]
    for some in names[:500], names[500:]:
        client.publish_batch([Draft(name, 1) for name in some])
    assert sorted(each.channel for each in client.iter_channels(f"{stem}:*")) == names
    page = client.channels(f"{stem}:*", limit=2)
    assert len(page.channels) <= 2 and page.cursor


def test_senders_status_and_rule(client, connect, stack, channel):
    on_the_bus(stack)
    name = unique("who")
    with connect(edge=stack.edge.url, token=token(sub=name)).subscribe(channel):
        assert client.senders(name) == SendersPage([ListedSender(name, 1)], None)
        assert client.sender_info(name) == SenderInfo(name, 1, [channel], False)
        assert sum(edge.connections for edge in client.status().edges) >= 1
    assert client.rule(channel).rule.match == "open:*"
