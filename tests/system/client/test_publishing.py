"""Publishing, batches and history."""

import inspect
import json
import pickle
import subprocess
import sys
from decimal import Decimal

import pytest

from tailrace import (
    AsyncClient,
    ChannelInfo,
    Client,
    Draft,
    Gap,
    Published,
    Refused,
    TailraceError,
    Unavailable,
)
from tests.support import API_KEY, free_port, unique
from tests.support.proxies import LOSE_ANSWER, canned

VALUES = [{"a": [1, 2.5]}, None, 10**30 + 1, "", "42", "a\r\nb\u2028\x85\0😀", b"\xff\xfe\0", b"ascii"]


def stored(client, channel):
    return [message.data for message in client.iter_history(channel)]


def test_values_come_back_as_they_were_published(client, channel):
    ids = [client.publish(channel, value).id for value in VALUES]
    ids += [result.id for result in client.publish_batch(Draft(channel, value) for value in VALUES)]
    assert [(m.id, m.data) for m in client.history(channel).messages] == list(
        zip(ids, VALUES * 2, strict=True)
    )


def test_numbers_too_big_for_python_survive(client, channel):
    body = f"[{'9' * 5000},0.12345678901234567890123]"
    client.publish(channel, body, content_type="application/json")
    [message] = client.history(channel).messages
    assert message.data[0] == Decimal("9" * 5000)
    assert body in message.json


@pytest.mark.parametrize("suffix", ["/../x", "//é 😀", "?a=1&b#c", "%2F+"])
def test_a_channel_name_is_never_reinterpreted(client, channel, suffix):
    name = channel + suffix
    assert client.publish(name, 1, event="é&x", sender="u 17").channel == name
    [message] = client.history(name).messages
    assert (message.channel, message.event, message.sender) == (name, "é&x", "u 17")


def test_a_key_makes_a_repeat_harmless(client, channel):
    assert client.publish(channel, 1, key="clé") == client.publish(channel, 1, key="clé")
    with pytest.raises(Refused) as refused:
        client.publish(channel, 2, key="clé")
    assert (refused.value.status, refused.value.code) == (422, "key_reused")
    assert stored(client, channel) == [1]


@pytest.mark.parametrize("batch", [False, True])
def test_a_lost_answer_is_retried_and_stores_once(connect, writer_proxy, channel, batch):
    client = connect(writer=writer_proxy.url, api_key=API_KEY)
    writer_proxy.faults = [LOSE_ANSWER, canned(502)]
    [published] = client.publish_batch([Draft(channel, 1)]) if batch else [client.publish(channel, 1)]
    assert len(writer_proxy.requests) == 3
    assert [message.id for message in client.history(channel).messages] == [published.id]


@pytest.mark.parametrize("batch", [False, True])
def test_a_repeat_is_told_from_a_retry(connect, writer_proxy, channel, batch):
    def repeated(key, *faults):
        client = connect(writer=writer_proxy.url, api_key=API_KEY)
        writer_proxy.faults = list(faults)
        if batch:
            return client.publish_batch([Draft(channel, 1, key=key)])[0].repeated
        return client.publish(channel, 1, key=key).repeated

    assert (repeated("a"), repeated("a")) == (False, True)
    assert repeated(None, LOSE_ANSWER) is False  # only this call had that key
    assert repeated("b", canned(502)) is False
    assert repeated("c", LOSE_ANSWER) is None


@pytest.mark.parametrize(
    ("shape", "encoding"),
    [
        ("[{0},\n{1}]", "utf-8"),
        ("{0}\r\n\r\n{1}", "utf-8-sig"),
        ("{0}\n{1}", "utf-16"),
        ("{0}\n{{oops\n{1}", "utf-8"),
    ],
)
def test_an_encoded_batch_without_keys_is_stored_once(connect, writer_proxy, channel, shape, encoding):
    client, number = connect(writer=writer_proxy.url, api_key=API_KEY), "1.10000000000000000000001e400"
    items = (f'{{"channel": "{channel}", "data": {number}{key}}}' for key in ("", ', "key": null'))
    writer_proxy.faults = [LOSE_ANSWER]
    first, *refused, last = client.publish_encoded(shape.format(*items).encode(encoding))
    assert (first.repeated, last.repeated) == (False, False)
    assert [each.detail[:7] for each in refused] == ["line 2:"] * ("oops" in shape)
    assert [number in message.json for message in client.history(channel).messages] == [True, True]


def test_a_batch_reports_each_outcome(client, channel):
    first, refused, last = client.publish_batch(
        [Draft(channel, 1), Draft("unruled", 2), Draft(channel, 3, event="e", sender="s", info={"n": 1})]
    )
    assert isinstance(first, Published) and isinstance(refused, Refused)
    assert (refused.status, refused.code) == (404, "no_rule")
    message = client.history(channel).messages[-1]
    assert (message.id, message.event, message.sender, message.info) == (last.id, "e", "s", {"n": 1})
    assert client.publish_batch([]) == []


def test_a_refusal_is_not_retried(connect, writer_proxy, channel):
    with pytest.raises(Refused) as refused:
        connect(writer=writer_proxy.url, api_key="wrong").publish(channel, 1)
    assert pickle.loads(pickle.dumps(refused.value)).code == "unauthorized"
    assert len(writer_proxy.requests) == 1


def test_a_body_far_over_the_limit_is_refused_by_name(client, channel):
    with pytest.raises(Refused, match="too_large"):
        client.publish(channel, bytes(8 * 2**20))


def test_retries_end(connect, channel):
    address = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(Unavailable, match=address):
        connect(writer=address, api_key=API_KEY, retry_for=0.2).publish(channel, 1)


@pytest.mark.parametrize("status", [200, 302, 404])
def test_another_kind_of_server_is_named_as_such(connect, edge_proxy, channel, status):
    edge_proxy.faults = [canned(status)]
    with pytest.raises(TailraceError, match="not as Tailrace would"):
        connect(edge=edge_proxy.url).history(channel)


def test_the_api_key_never_goes_to_an_edge(connect, stack, edge_proxy, channel):
    with connect(edge=edge_proxy.url, writer=stack.writer.url, api_key=API_KEY).subscribe(channel):
        [request] = edge_proxy.requests
    assert b"authorization" not in request.lower()


def test_history_pages_both_ways(client, connect, stack, channel):
    ids = [result.id for result in client.publish_batch(Draft(channel, n) for n in range(2100))]
    reader = connect(edge=stack.edge.url)
    newest = reader.history(channel, limit=2)
    assert ([m.data for m in newest.messages], newest.more) == ([2098, 2099], True)
    assert [m.data for m in reader.history(channel, limit=2, before=ids[5]).messages] == [3, 4]
    assert stored(reader, channel) == list(range(2100))
    assert [m.data for m in reader.iter_history(channel, after=ids[2097])] == [2098, 2099]


def test_history_reports_what_retention_removed(client):
    channel = unique("keep3")
    first, *_ = client.publish_batch(Draft(channel, n) for n in range(10))
    gap, *messages = client.iter_history(channel, after=first.id)
    assert isinstance(gap, Gap) and (gap.reason, gap.missed) == ("trimmed", 6)
    assert [message.data for message in messages] == [7, 8, 9]


def test_what_json_cannot_hold_is_refused_before_sending(client, channel):
    with pytest.raises(ValueError, match="JSON"):
        client.publish(channel, [float("nan")])
    assert stored(client, channel) == []


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "address"),
        ({"edge": "localhost:8080"}, "looks like http://"),
        ({"edge": "http://u:secret@127.0.0.1"}, "no password"),
        ({"writer": "http://127.0.0.1"}, "api_key"),
        ({"writer": "http://127.0.0.1", "api_key": "secret\n"}, "API key"),
    ],
)
def test_bad_settings_are_named_without_showing_secrets(options, complaint):
    with pytest.raises(ValueError, match=complaint) as error:
        Client(**options)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_help_shows_a_method_as_its_callers_see_it(kind):
    signature = inspect.signature(kind.channel_info)
    assert ([*signature.parameters], signature.return_annotation) == (["self", "channel"], ChannelInfo)
    assert "subscribers" in kind.channel_info.__doc__


def test_importing_the_client_loads_no_server_code():
    script = "import json, sys; from tailrace import AsyncClient, Client; print(json.dumps([*sys.modules]))"
    loaded = set(json.loads(subprocess.check_output([sys.executable, "-c", script])))
    assert "httpx" in loaded
    assert not loaded & {"quart", "hypercorn", "hiredis", "uvloop", "tailrace_edge", "tailrace_writer"}
