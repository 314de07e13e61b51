"""Retracting, looking at a channel, and erasing it."""

import pytest

from tailrace import ChannelInfo, Deleted, Refused, Retracted, TailraceError
from tests.harness import API_KEY, wait_until

from .proxy import LOSE_ANSWER, canned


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


def test_only_a_writer_can_say_that_a_channel_was_erased(connect, writer_proxy, stack, channel):
    with pytest.raises(ValueError, match="needs a writer"):
        connect(edge=stack.edge.url).erase(channel)
    writer_proxy.faults = [canned(200)]
    with pytest.raises(TailraceError, match="not as Tailrace would"):
        connect(writer=writer_proxy.url, api_key=API_KEY).erase(channel)
