"""Retracting, looking at a channel, and erasing it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tailrace import ChannelInfo, Deleted, Refused, Retracted, TailraceError
from tests.support import API_KEY, wait_until
from tests.support.proxies import LOSE_ANSWER, canned


def test_retracting_and_erasing_reach_history_and_subscribers(client, channel):
    assert client.channel_info(channel) == ChannelInfo(channel, messages=0, last_id=None, subscribers=0)
    rude, kept = (client.publish(channel, text).id for text in ("rude", "kept"))
    with client.subscribe(channel) as events:
        next(events)
        wait_until(lambda: client.channel_info(channel) == ChannelInfo(channel, 2, kept, 1), "the count")
        client.retract(channel, rude)
        event = next(events)
        assert isinstance(event, Retracted) and event.target == rude
        assert [message.id for message in client.history(channel).messages] == [kept]
        client.erase(channel)
        assert isinstance(next(events), Deleted)
    assert client.channel_info(channel).messages == 0


def test_a_retraction_may_be_sent_twice_but_must_name_a_message(connect, writer_proxy, client, channel):
    id = client.publish(channel, "rude").id
    writer_proxy.faults = [LOSE_ANSWER]
    connect(writer=writer_proxy.url, api_key=API_KEY).retract(channel, id)
    assert len(writer_proxy.requests) == 2
    with pytest.raises(Refused, match="not_found"):
        client.retract(channel, "1-99")


def test_an_erasure_that_is_retried_spares_what_came_after_it(connect, writer_proxy, client, channel):
    client.publish(channel, "old")
    writer_proxy.faults = [LOSE_ANSWER, *[canned(502)] * 1000]
    with ThreadPoolExecutor() as pool:
        erasing = pool.submit(connect(writer=writer_proxy.url, api_key=API_KEY).erase, channel)
        wait_until(lambda: not client.history(channel).messages, "the first attempt")
        client.publish(channel, "new")
        writer_proxy.faults = []
        erasing.result()
    assert [message.data for message in client.history(channel).messages] == ["new"]


def test_an_erasure_happens_once_for_each_key(client, channel):
    for key, left in ("a", 0), ("a", 1), ("b", 0), (None, 0), (None, 0):
        client.publish(channel, "text")
        client.erase(channel, key=key)
        assert len(client.history(channel).messages) == left


def test_only_a_writer_can_say_that_a_channel_was_erased(connect, writer_proxy, stack, channel):
    with pytest.raises(ValueError, match="needs a writer"):
        connect(edge=stack.edge.url).erase(channel)
    writer_proxy.faults = [canned(200)]
    with pytest.raises(TailraceError, match="not as Tailrace would"):
        connect(writer=writer_proxy.url, api_key=API_KEY).erase(channel)
