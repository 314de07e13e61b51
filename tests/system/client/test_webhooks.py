"""A site that Tailrace calls: its webhook's requests and state, and a filter that holds posts."""

from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks import Webhook

from tailrace import BadWebhook, Message, Occupied, Published, Refused, Vacated, verify_webhook
from tailrace_shared.http.signing import signing_key
from tests.support import RULES, unique, wait_until
from tests.support.guards import HOOK_SECRET
from tests.support.receivers import HOOK_ENV, webhook
from tests.support.site import Site

HELD = '\n[[channels]]\nmatch = "held:*"\nsubscribe = "anyone"\npublish = "anyone"\nfilter_url = "{}/check"\n'
BODY = b'{"events":[{"type":"message","channel":"a","id":"1-1","data":%b}]}' % (b"9" * 5000)


@pytest.fixture(scope="module")
def site():
    def answer(call):
        return (202 if call.path == "/check" else 500 if b"poison" in call.body else 204), b""

    with Site(answer) as site:
        yield site


@pytest.fixture
def stack(watch, shared_stack, site):
    config = RULES + HELD.format(site.url) + webhook("site.v1", site.url, "thread:*")
    return watch(shared_stack(config=config, env=HOOK_ENV))


def heard(site, channel):
    calls = [call for call in list(site.calls) if call.path != "/check"]
    events = [event for call in calls for event in verify_webhook(HOOK_SECRET, call.body, call.headers)]
    return [event for event in events if event.channel == channel]


def signed(body=BODY, secret=HOOK_SECRET, age=0):
    now = datetime.now(UTC) - timedelta(seconds=age)
    signature = Webhook(signing_key(secret.encode())).sign("msg_1", now, body.decode())
    return {
        "Webhook-Id": "msg_1",
        "Webhook-Timestamp": str(int(now.timestamp())),
        "Webhook-Signature": signature,
    }


def test_occupancy_events_have_classes_of_their_own():
    body = b'{"events":[{"type":"occupied","channel":"a"},{"type":"vacated","channel":"b"}]}'
    assert verify_webhook(HOOK_SECRET, body, signed(body)) == [Occupied(channel="a"), Vacated(channel="b")]


def test_a_site_hears_a_message_and_skips_one_that_it_cannot_take(client, site):
    thread = unique("thread")
    id = client.publish(thread, b"\xff", sender="u17").id
    [message] = wait_until(lambda: heard(site, thread), "the request")
    assert message == Message(channel=thread, id=id, data=b"\xff", sender="u17")
    client.publish(thread, "poison")
    stuck = wait_until(lambda: (found := client.webhooks()[0]).skip_to and found, "the failure")
    assert (stuck.name, stuck.match) == ("site.v1", "thread:*") and "500" in stuck.last_error
    client.move_webhook(stuck.name, stuck.skip_to)
    client.publish(thread, "next")
    wait_until(lambda: heard(site, thread)[-1].data == "next", "the next request")
    with pytest.raises(Refused, match="no webhook named"):
        client.move_webhook("..", "now")


def test_a_held_post_has_no_id(connect, stack, site):
    channel, visitor = unique("held"), connect(edge=stack.edge.url)
    assert visitor.publish(channel, "first!") == Published(channel, "", held=True)
    assert visitor.counts(channel) == {channel: 0}
    with pytest.raises(BadWebhook, match="not a webhook's"):
        question = next(call for call in site.calls if call.path == "/check")
        verify_webhook(HOOK_SECRET, question.body, question.headers)


@pytest.mark.parametrize("secret", [HOOK_SECRET, "0123456789abcdef" * 4, "plain text that is not base64!"])
def test_each_form_of_secret_is_read_as_the_writer_reads_it(secret):
    [message] = verify_webhook(f"an-older-secret-of-the-site, {secret}\n", BODY, signed(secret=secret))
    assert str(message.data) == "9" * 5000


@pytest.mark.parametrize(
    "forge",
    [
        lambda: (BODY, {}),
        lambda: (BODY.replace(b'"a"', b'"b"'), signed()),
        lambda: (b"\xff", signed()),
        lambda: (BODY, signed(secret="the-secret-of-somebody-else")),
        lambda: (BODY, signed(age=3600)),
        lambda: (BODY, signed() | {"Webhook-Signature": "junk \udcff"}),
        lambda: (BODY, signed() | {"Webhook-Timestamp": "inf"}),
    ],
)
def test_what_tailrace_did_not_just_sign_is_refused(forge):
    with pytest.raises(BadWebhook):
        verify_webhook(HOOK_SECRET, *forge())


@pytest.mark.parametrize("secret", ["", " ,\n", "whsec_", "whsec_!"])
def test_a_secret_that_no_writer_would_take_verifies_nothing(secret):
    with pytest.raises(ValueError, match="hook secret"):
        verify_webhook(secret, BODY, signed())
