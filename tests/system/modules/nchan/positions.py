"""Every way to say where to start, for one channel and for several."""

import re
import time
from email.utils import formatdate
from urllib.parse import quote

from .steps import EVENTS, META, after, await_subscribers, poll, publish


def _date(id):
    return formatdate(int(id.partition(":")[0]), usegmt=True)


def giving_a_position(c):
    one, two, _ = publish(c, "resumed", "one", "two", "three")
    url, tag = "/sub?id=resumed", one.partition(":")[2]
    for name, (query, headers) in {
        "date and tag": ("", {"If-Modified-Since": _date(one), "If-None-Match": tag}),
        "quoted tag": ("", {"If-Modified-Since": _date(one), "If-None-Match": f'"{tag}"'}),
        "weak tag": ("", {"If-Modified-Since": _date(one), "If-None-Match": f'W/"{tag}"'}),
        "whole ID as the tag": ("", {"If-None-Match": one}),
        "tag alone": ("", {"If-None-Match": tag}),
        "header": ("", {"Last-Event-ID": one}),
        "argument": (f"&last_event_id={one}", {}),
        "encoded argument": (f"&last_event_id={quote(one)}", {}),
        "both": (f"&last_event_id={one}", {"Last-Event-ID": two}),
        "tag over header": ("", {"If-None-Match": one, "Last-Event-ID": two}),
        "empty header": (f"&last_event_id={one}", {"Last-Event-ID": ""}),
        "the epoch": ("", {"If-Modified-Since": "Thu, 01 Jan 1970 00:00:00 GMT", "If-None-Match": "0"}),
        "no date": ("", {"If-Modified-Since": "yesterday", "If-None-Match": tag}),
        "no colon": ("&last_event_id=12345", {}),
        "no message": ("&last_event_id=0:0", {}),
        "long ago": ("&last_event_id=1500000000:7", {}),
        "bare date": ("", {"If-Modified-Since": formatdate(1500000000, usegmt=True)}),
    }.items():
        c.ask(name, "GET", url + query, headers)
    c.stream("events", url, EVENTS | {"Last-Event-ID": one}).read(b"three\n\n")
    c.stream("chunked", f"{url}&last_event_id={one}", {"TE": "chunked"}).read(b"three")
    c.websocket("socket", f"{url}&last_event_id={one}", META).frames(2)
    c.ask("own argument", "GET", f"/sub/from/resumed?from={one}", {"X-From": two})
    c.ask("own header", "GET", "/sub/from/resumed", {"X-From": two})
    c.ask("usual argument unread", "GET", f"/sub/from/resumed?last_event_id={one}")
    poll(c, "compound", "/sub/compound/resumed", 3)
    renamed = c.ask("renamed", "GET", "/sub/renamed/resumed").headers
    position = {"If-Modified-Since": renamed.get("last-modified"), "If-None-Match": renamed["x-tag"]}
    c.ask("after renamed", "GET", "/sub/renamed/resumed", position)


def bad_positions(c):
    (id,) = publish(c, "misread", "one")
    date = {"If-Modified-Since": formatdate(1500000000, usegmt=True)}
    tags = {"several": "0,99,110", "256": ",".join(map(str, range(256))), "word": "null"}
    tags |= {"nested": "[[[0,13,[9],[11]]]]", "unbalanced": "0,13,[9]]", "wrong count": "0,[1]"}
    for name, tag in tags.items():
        c.ask(name, "GET", "/sub?id=misread", date | {"If-None-Match": tag})
        c.ask(f"{name} of three", "GET", "/sub/many/misread/none/nil", date | {"If-None-Match": tag})
    c.ask("no time", "GET", "/sub?id=misread&last_event_id=soon:0")
    c.ask("events", "GET", "/sub?id=misread", EVENTS | {"Last-Event-ID": "soon:0"})
    c.websocket("socket", "/sub?id=misread&last_event_id=soon:0")
    c.ask("date without its tag", "GET", "/sub/interval/misread", {"If-Modified-Since": _date(id)})


def first_message(c):
    publish(c, "firsts", *"1234")
    publish(c, "lone", "1")
    for start in "second", "last2":
        c.stream(start, f"/sub/{start}/firsts", EVENTS).read(b"data: 4\n\n")
        poll(c, f"{start} poll", f"/sub/{start}/firsts", 2)
        c.ask(f"{start} of one", "GET", f"/sub/{start}/lone")


def only_new_messages(c):
    publish(c, "newest", "old")
    waiting, stream = (
        c.send("poll", "GET", "/sub/newest/newest"),
        c.stream("events", "/sub/newest/newest", EVENTS),
    )
    await_subscribers(c, "newest", 2)
    publish(c, "newest", "new", "newer")
    stream.read(b"newer\n\n")
    c.ask("next poll", "GET", "/sub/newest/newest", after(waiting.finish()))


def multiplexed(c):
    url = "/sub/many/red/green/blue"
    live, socket = c.stream("live", url, EVENTS), c.websocket("socket", url, META)
    ids, position = [], None
    for number, channel in enumerate(["green", "red", "green", "blue", "red"]):
        publish(c, channel, f"{channel}{number}")
        ids += re.findall(r"id: (.+)", live.read(b"%d\n\n" % number).decode())
        socket.frame()
        position = poll(c, f"poll {number}", url, 1, position)
    for name, (query, headers) in {
        "header": ("", {"Last-Event-ID": ids[3]}),
        "argument": (f"?last_event_id={ids[3]}", {}),
        "encoded argument": (f"?last_event_id={quote(ids[3])}", {}),
    }.items():
        c.stream(name, url + query, EVENTS | headers).read(b"red4\n\n")
    # The order between channels is not defined, only that each message comes once.
    position, bodies = None, []
    for _ in ids:
        position = after(answer := c.ask(None, "GET", url, position))
        bodies.append(answer.body)
    c.note("polled from the start", sorted(bodies))


def multiplexed_from_an_id_of_nchans(c):
    id = f"{int(time.time()) - 2}:[32767],-"
    waiting = c.send("poll", "GET", f"/sub/split/never,later?last_event_id={id}")
    await_subscribers(c, "later", 1)
    publish(c, "later", "one")
    waiting.finish()


def many_multiplexed(c):
    names = [f"wide{number}" for number in range(15)]
    for name in names:
        publish(c, name, f"{name}a", f"{name}b")
    position, bodies = None, []
    for _ in range(30):
        position = after(answer := c.ask(None, "GET", "/sub/split/" + ",".join(names), position))
        bodies.append(answer.body)
    c.note("by channel", sorted(bodies, key=lambda body: body[:-1]))


def one_channel_twice(c):
    publish(c, "twice", "one")
    stream = c.stream("events", "/sub/split/twice,twice", EVENTS)
    stream.read(b"one\n\n")
    publish(c, "twice", "two")
    stream.read(b"two\n\n")
