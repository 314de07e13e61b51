"""The browser client edits, retracts and counts, and pages that know nothing of edits go on working."""

import time

import pytest

from tests.support import eventually, route, token, unique

from .event_source import listen, sees
from .tabs import on_both_ways_to_post, on_each_transport, released_client

pytestmark = [pytest.mark.anyio, pytest.mark.browser]

EDIT_ANSWER = rb'"type":"ok","ref":\d+,"id"|\{"channel":"[^"]+","id":"[^"]+","target"'
RETRACTION_ANSWER = rb'(?s)"type":"ok","ref":\d+\}|^HTTP/1.1 204(?!.*allow-methods)'


@pytest.fixture
def stack(filtered_stack):
    return filtered_stack


async def backend(stack, method, path, **options):
    answer = await stack.writer.request(method, path, **options)
    assert answer.is_success, answer.text


class Author:
    """A token function that counts its calls."""

    def __init__(self, channel):
        self.channel, self.sub, self.tokens = channel, unique("author"), []

    def sign(self, **claims):
        grants = {"subscribe": [self.channel], "publish": [self.channel]}
        self.tokens.append(token(sub=self.sub, jti=unique(), **grants, **claims))
        return self.tokens[-1]

    async def open(self, open_tab, kind, **options):
        tab = await open_tab(kind, **{"sign": lambda: self.sign(), **options})
        await tab.follow(self.channel, after="0")
        await tab.reaches()
        return tab


@pytest.mark.firefox
@on_each_transport
async def test_an_author_edits_and_retracts(stack, open_tab, kind):
    channel = unique("forum")
    [theirs] = await stack.publish(channel, ["theirs"])
    tab = await Author(channel).open(open_tab, kind)
    mine = (await tab.post(channel, "helo", event="edited"))["id"]
    await tab.events(channel, 2)
    for count, data in enumerate([None, "long" * 10_000, {"text": "</script>é"}], 3):
        stored = await tab.call("edit", channel, mine, data)
        assert stored == {"channel": channel, "id": stored["id"], "target": mine}
        assert (await tab.events(channel, count))[-1] == {"type": "edited", "data": data, **stored}
    message = await tab.call("message", channel, mine)
    assert (message["data"], message["event"], message["edited"]) == (data, "edited", stored["id"])

    assert (await tab.call("edit", channel, theirs, "mine now"))["code"] == "forbidden"
    assert (await tab.call("retract", channel, theirs))["code"] == "forbidden"
    assert (await tab.call("retract", channel, None))["code"] == "bad_cursor"
    assert (await tab.call("edit", channel, mine, "spam"))["code"] == "rejected"
    assert await tab.call("edit", channel, mine, "doubtful") == {"channel": channel, "held": True}
    assert await tab.post(channel, "doubtful") == {"channel": channel, "held": True}

    script = """([channel, id]) => {
      client.disconnect();
      const calls = [call("retract", channel, id), call("edit", channel, id, "late"), post(channel, "last")];
      client.connect();
      return Promise.all(calls);
    }"""
    retracted, late, _ = await tab.run(script, [channel, mine])
    assert (retracted, late["code"]) == (None, "not_found")
    assert (await tab.call("message", channel, mine))["code"] == "not_found"
    types = [event["type"] for event in await tab.events(channel, 7)]
    assert types == ["message"] * 2 + ["edited"] * 3 + ["retracted", "message"]
    assert await stack.stored(channel) == ["theirs", "last"]


@pytest.mark.firefox
@on_both_ways_to_post
async def test_a_resent_edit_does_not_undo_a_later_one(stack, open_tab, network, kind):
    channel = unique("forum")
    tab = await Author(channel).open(open_tab, kind, url=network.url)
    mine = (await tab.post(channel, "first"))["id"]
    network.lose, network.blocked_after_loss = EDIT_ANSWER, {"history"}
    await tab.run(
        "([channel, id]) => { window.edited = call('edit', channel, id, 'second') }", [channel, mine]
    )
    await eventually(lambda: network.lose is None, "the answer to be lost")
    second = (await stack.history(channel, server=stack.writer))["messages"][0]["edited"]
    await stack.edit(channel, mine, "third")
    network.blocked.clear()
    assert await tab.run("edited") == {"channel": channel, "id": second, "target": mine}
    assert await stack.stored(channel) == ["third"]
    assert "&age=" in [target for target in network.targets if "&id=" in target][-1]

    network.lose, network.blocked_after_loss = RETRACTION_ANSWER, set()
    assert await tab.call("retract", channel, mine) is None
    assert (network.lose, await stack.stored(channel)) == (None, [])


@on_both_ways_to_post
async def test_a_ban_or_a_lock_is_told_at_once_and_reading_goes_on(stack, open_tab, kind):
    author = Author(channel := unique("forum"))
    tab = await author.open(open_tab, kind)
    mine = (await tab.post(channel, "first"))["id"]
    for code, path, body in [
        ("banned", f"/v1/bans/{author.sub}", {"reason": "too loud"}),
        ("locked", route("locks", channel), None),
    ]:
        await backend(stack, "PUT", path, json=body)
        for error in await tab.post(channel, "again"), await tab.call("edit", channel, mine, "again"):
            assert (error["code"], error["status"]) == (code, 403)
            assert code == "locked" or error["detail"] == "too loud"
        await backend(stack, "DELETE", path)
    await tab.post(channel, "last")
    assert await tab.data(channel, 2) == ["first", "last"]
    assert len(author.tokens) == 1


@on_each_transport
async def test_a_revoked_token_is_replaced_once(stack, open_tab, kind):
    author, stubborn = Author(channel := unique("forum")), Author(channel)
    stubborn.sub = author.sub
    renewing = await author.open(open_tab, kind, sign=lambda: author.sign(iat=int(time.time())))
    refused = await stubborn.open(open_tab, kind)  # a token with no `iat` is never good again
    await backend(stack, "POST", f"/v1/revocations/{author.sub}")
    [error] = await refused.events(channel, 1)
    assert (error["code"], error["status"], len(stubborn.tokens)) == ("token_revoked", 401, 2)
    assert ((await refused.post(channel, "no"))["code"], len(stubborn.tokens)) == ("token_revoked", 3)
    await renewing.post(channel, "still here")
    assert await renewing.data(channel, 1) == ["still here"]
    assert len(author.tokens) == 2


async def test_counts_of_more_channels_than_one_request_takes(stack, open_tab):
    short = [f"open:{n}" + unique()[-6:] for n in range(210)]
    long = [unique() + "é" * 100 for _ in range(60)]
    counts = dict.fromkeys(short + long, 0) | {short[0]: 1, short[-1]: 2, long[-1]: 3}
    for channel in short[0], short[-1], long[-1]:
        await stack.publish(channel, range(counts[channel]))
    tab = await open_tab()
    for _ in "fresh", "revalidated":
        assert await tab.call("counts", short + long + short) == counts
    await stack.publish(short[0], ["another"])
    assert await tab.call("counts", short + long) == counts | {short[0]: 2}
    assert await tab.call("counts", []) == {}
    assert (await tab.call("counts", short[0]))["code"] == "bad_channel"
    assert (await tab.call("counts", [*short, unique("private")]))["code"] == "unauthorized"


@on_each_transport
async def test_pages_that_know_no_edits_keep_their_place(stack, open_tab, channel, kind):
    """One has the release's client, and the other has this one with no `onEdited`."""
    [first] = await stack.publish(channel, ["first"])
    tab = await open_tab()
    await tab.run(
        """async ([source, channel, options]) => {
          const release = await import(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
          window.clients = [release.Tailrace, Tailrace].map((Kind, name) => {
            const note = (event) => seen[name].push(event);
            seen[name] = [];
            const client = new Kind(options);
            client.subscribe(channel, { after: "0", onMessage: note, onGap: note, onError: note });
            return client;
          });
        }""",
        [released_client(), channel, {"url": stack.edge.url, "transports": [kind]}],
    )
    await tab.until("() => seen[0].length && seen[1].length")
    await stack.edit(channel, first, "live")
    await stack.publish(channel, ["second"])
    await tab.until("() => seen[0].length > 1 && seen[1].length > 1")
    await tab.run("clients.forEach((each) => each.disconnect())")
    await stack.edit(channel, first, "missed")
    await stack.publish(channel, ["third"])
    await tab.run("clients.forEach((each) => each.connect())")
    for name in 0, 1:
        assert await tab.data(name, 3) == ["first", "second", "third"]


@pytest.mark.firefox
async def test_an_event_source_tells_an_edit_from_a_message_named_edited(stack, page, channel):
    await listen(page, stack.edge, channel)
    await page.evaluate("source.addEventListener('edited', ({ data }) => seen.push([JSON.parse(data).data]))")
    named = (await stack.post(channel, params={"event": "edited"}, json="named")).json()["id"]
    await sees(page, ["named"])
    await stack.edit(channel, named, "changed")
    await sees(page, ["named", ["changed"]])
