"""Each way to subscribe by plain HTTP, with timeouts, pings and limits."""

from .steps import EVENTS, META, STREAMS, after, await_subscribers, poll, publish

BODIES = [
    ("plain", None),
    ('{"a":  1.0}', "application/json"),
    ("not json", "application/json"),
    ("", "text/x-empty"),
    ("two\nlines\n", "text/plain; charset=UTF-8"),
    ("\n\n spaced", None),
    ("é✓", "application/x-www-form-urlencoded"),
    (bytes(range(14, 256)), "application/octet-stream"),
    ("last", None),
]


def _publish_bodies(c, channel):
    for body, kind in BODIES:
        publish(c, channel, body, headers={"Content-Type": kind})


def long_poll(c):
    waiting = c.send("waiting", "GET", "/sub?id=polled")
    await_subscribers(c, "polled", 1)
    c.ask("post", "POST", "/pub?id=polled", body="first")
    waiting.finish()
    _publish_bodies(c, "polled")
    poll(c, "poll", "/sub?id=polled", len(BODIES), after(waiting))
    c.ask("old http", "GET", "/sub?id=polled", version="1.0")


def interval_poll(c):
    c.ask("no channel", "GET", "/sub/interval/timed")
    publish(c, "timed", "one", "two")
    poll(c, None, "/sub?id=timed", 2)  # an edge hears of a message just after its publisher is answered
    position = poll(c, "poll", "/sub/interval/timed", 4)
    publish(c, "timed", "three")
    c.ask(None, "GET", "/sub?id=timed", position)
    c.ask("after a 304", "GET", "/sub/interval/timed", position)


def multipart_poll(c):
    _publish_bodies(c, "parts")
    position = poll(c, "all", "/sub/parts/parts", 1)
    joined = poll(c, "joined", "/sub/joined/parts", 1)
    publish(c, "parts", "alone", headers={"Content-Type": "text/x-alone"})
    c.ask("one", "GET", "/sub/parts/parts", position)
    c.ask("one joined", "GET", "/sub/joined/parts", joined)
    c.ask("of several channels", "GET", "/sub/parts/silent,parts")
    publish(c, "parts", *map(str, range(150)), at="/pub/long/")
    c.ask("150", "GET", "/sub/parts/long_parts")


def streams(c):
    def open_all(when):
        opened = [
            c.stream(f"{name} {when}", "/sub?id=streamed", headers) for name, headers in STREAMS.items()
        ]
        return opened + [c.stream(f"{name} {when}", f"/sub/{name}/streamed") for name in ("raw", "ruled")]

    live = open_all("live")
    _publish_bodies(c, "streamed")
    every = live + open_all("replayed")
    for stream in every:
        stream.read(b"last")
    c.ask(None, "DELETE", "/pub?id=streamed")
    for stream in every:
        stream.finish()
    c.note("chunks live", every[1].chunks)
    c.note("chunks replayed", every[6].chunks)


def event_names(c):
    publish(c, "names", "one", headers={"X-EventSource-Event": "what?! now"})
    publish(c, "names", "two", headers={"X-EventSource-Event": "error"})
    publish(c, "names", "three", headers={"X-EventSource-Event": "overruled"}, at="/pub/named/")
    publish(c, "names", "four")
    c.stream("as published", "/sub?id=names", EVENTS).read(b"four\n\n")
    c.stream("as the location says", "/sub/named/names", EVENTS).read(b"four\n\n")


def carriage_returns(c):
    publish(c, "returns", "one\r\ntwo", "three\r\revent: forged", "end")
    stream = c.stream("events", "/sub?id=returns", EVENTS)
    for end in b"two\n\n", b"forged\n\n":
        stream.read(end)


def choosing_a_transport(c):
    publish(c, "choice", "one")
    for name, headers in {
        "among others": {"Accept": "text/html, text/event-stream;q=0.1"},
        "events before chunks": EVENTS | {"TE": "chunked"},
        "chunks before parts": {"Accept": "multipart/mixed", "TE": "trailers, chunked"},
        "chunks weighted": {"TE": "chunked;q=0.5"},
        "chunks refused": {"TE": "chunked;q=0"},
        "trailers": {"TE": "trailers"},
        "parts among others": {"Accept": "text/html, multipart/mixed"},
    }.items():
        c.stream(name, "/sub?id=choice", headers).read(b"one")
    c.stream("events by old http", "/sub?id=choice", EVENTS, version="1.0").read(b"one")
    c.ask("poll where only sockets may", "GET", "/sub/sockets/choice")
    c.ask("events where only sockets may", "GET", "/sub/sockets/choice", EVENTS)
    c.ask("events where only polls may", "GET", "/sub/polls/choice", EVENTS)
    c.websocket("socket where only polls may", "/sub/polls/choice")
    c.websocket("socket where only interval polls may", "/sub/interval/choice")


def timeouts(c):
    publish(c, "spent", "one")
    position = poll(c, "first", "/sub/timeout/spent", 1)
    url = "/sub/timeout/idle"
    waiting = [c.send(name, "GET", url, headers) for name, headers in (STREAMS | {"poll": None}).items()]
    resumed = c.send("poll with a position", "GET", "/sub/timeout/spent", position)
    socket = c.websocket("socket", url, META)
    for exchange in *waiting, resumed:
        exchange.finish()
    socket.frame()
    publish(c, "spent", "two")
    c.ask("after a 408", "GET", "/sub/timeout/spent", after(resumed))


def pings(c):
    usual, worded = (c.stream(name, f"/sub/{name}/pinged", EVENTS) for name in ("ping", "worded"))
    for stream in usual, worded:
        for _ in range(3):
            stream.read(b"\n\n")


def existing_channels_only(c):
    for name, headers in (STREAMS | {"poll": None}).items():
        c.ask(name, "GET", "/sub/existing/made", headers)
    c.websocket("socket", "/sub/existing/made")
    publish(c, "made", "one")
    c.ask("once made", "GET", "/sub/existing/made")


def most_subscribers(c):
    first = c.stream("first", "/sub/single/crowded", EVENTS)
    await_subscribers(c, "crowded", 1)
    c.ask("second", "GET", "/sub/single/crowded")
    first.hang_up()
    await_subscribers(c, "crowded", 0)
    c.stream("in its place", "/sub/single/crowded", EVENTS)
