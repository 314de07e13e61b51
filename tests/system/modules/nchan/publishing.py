"""Publishing by HTTP, channel info, deleting, and what is kept."""

from .steps import EVENTS, JSON, META, STREAMS, await_subscribers, info, poll, publish

CHUNKS = "2\r\nfi\r\n2\r\nve\r\n0\r\n\r\n"


def life_of_a_channel(c):
    url = "/pub?id=life"
    c.ask("unknown", "GET", url)
    c.ask("delete unknown", "DELETE", url)
    c.ask("post", "POST", url, body="one")
    c.ask("put", "PUT", url, body="two")
    c.ask("empty", "POST", url, body="")
    c.ask("no length", "POST", url)
    c.ask("chunked", "POST", url, {"Transfer-Encoding": "chunked", "Content-Length": None}, CHUNKS)
    c.ask("expecting", "POST", url, {"Expect": "100-continue"}, "six")
    c.ask("old http", "POST", url, body="seven", version="1.0")
    c.ask("info", "GET", url)
    poll(c, "poll", "/sub?id=life", 7)
    c.ask("info after polls", "GET", url)
    c.ask("delete", "DELETE", url)
    c.ask("deleted", "GET", url)
    c.ask("delete again", "DELETE", url)
    c.note("born again", c.ask(None, "POST", url, body="anew").body.splitlines()[0])
    c.ask("poll anew", "GET", "/sub?id=life")


def info_formats(c):
    publish(c, "formats", "one", "two")
    for accept in (
        *("text/plain", "text/json", "application/json", "text/x-json", "text/xml", "application/xml"),
        *("text/yaml", "application/yaml", "application/x-yaml", "*/*", "image/png", "TEXT/JSON"),
        *("text/html, application/xml;q=0.1, text/json", "application/json, text/plain, */*"),
    ):
        c.ask(accept, "GET", "/pub?id=formats", {"Accept": accept})
    c.ask("post", "POST", "/pub?id=formats", {"Accept": "text/xml"}, "three")
    c.ask("delete", "DELETE", "/pub?id=formats", {"Accept": "text/yaml"})


def counting_subscribers(c):
    streams = [c.stream(None, "/sub?id=counted", EVENTS) for _ in range(3)]
    await_subscribers(c, "counted", 3)
    c.ask("no message yet", "GET", "/pub?id=counted", JSON)
    c.ask("heard", "POST", "/pub?id=counted", JSON, "one")
    for stream in streams:
        stream.hang_up()
    await_subscribers(c, "counted", 0)
    c.ask("unheard", "POST", "/pub?id=counted", JSON, "two")


def deleting_ends_subscribers(c):
    url = "/sub?id=doomed"
    streams = [c.stream(name, url, headers) for name, headers in STREAMS.items()]
    streams += [c.stream("raw", "/sub/raw/doomed"), c.send("poll", "GET", url)]
    streams += [c.send("parts", "GET", "/sub/parts/doomed")]
    sockets = [c.websocket("socket", url), c.websocket("meta", url, META)]
    await_subscribers(c, "doomed", 8)
    c.ask("delete", "DELETE", "/pub?id=doomed")
    for stream in streams:
        stream.finish()
    for socket in sockets:
        socket.frame()


def naming_channels(c):
    c.ask("by header", "POST", "/pub/header", {"X-Channel": "constant"}, "one")
    c.ask("constant", "GET", "/sub/constant/and/more")
    publish(c, "hall_ann_red", "two")
    c.ask("mixed", "GET", "/sub/mixed/hall?user=ann", {"Cookie": "a=b; team=red"})
    c.ask("in a group", "POST", "/pub/group/twin", body="grouped")
    c.ask("outside it", "POST", "/pub?id=twin", body="plain")
    c.ask("poll the group", "GET", "/sub/group/twin")
    c.ask("poll outside", "GET", "/sub?id=twin")
    for name in "a/b.c:d", "caf%C3%A9", "a+b", "a,b":
        publish(c, name, name)
        c.ask(f"odd {name}", "GET", f"/sub?id={name}")
    publish(c, "caf%C3%A9%20noir", "decoded", at="/pub/split/")
    c.ask("decoded path", "GET", "/sub/split/caf%c3%a9%20noir")
    c.ask("first of two arguments", "GET", "/sub?ID=twin&id=other")


def bad_names(c):
    c.ask("publish to none", "POST", "/pub", body="one")
    c.ask("poll none", "GET", "/sub?id=")
    publish(c, "eight678", "one")
    c.ask("longest", "GET", "/sub/short/eight678")
    c.ask("too long", "GET", "/sub/short/nine56789")
    c.ask("star", "POST", "/pub?id=a*", body="one")
    c.ask("255", "POST", "/pub?id=" + "n" * 255, body="one")
    c.ask("1024", "POST", "/pub?id=" + "n" * 1024, body="one")
    c.ask("1025", "POST", "/pub?id=" + "n" * 1025, body="one")


def methods_that_a_location_refuses(c):
    for method in "POST", "PUT", "DELETE":  # to other methods, Nchan never answers
        c.ask(method, method, "/sub?id=refusing", body="")
    c.ask("post where only sockets publish", "POST", "/pub/sockets/refusing", body="one")
    c.websocket("socket where only HTTP publishes", "/pub/http/refusing")


def pubsub_location(c):
    c.ask("post", "POST", "/both/shared", {"Content-Type": "text/x-one"}, "one")
    c.ask("put", "PUT", "/both/shared", JSON | {"X-EventSource-Event": "second"}, "two")
    poll(c, "poll", "/both/shared", 2)
    stream = c.stream("events", "/both/shared", EVENTS)
    stream.read(b"two\n\n")
    await_subscribers(c, "shared", 1)
    c.ask("delete", "DELETE", "/both/shared")
    stream.finish()
    c.ask("crossed post", "POST", "/both/crossed/north/south", body="to north")
    c.ask("crossed poll", "GET", "/both/crossed/south/north")


def several_channels_at_once(c):
    streams = [c.stream(name, f"/sub?id={name}", EVENTS) for name in ("left", "right")]
    kept = c.stream("kept", "/sub?id=bystander", EVENTS)
    mixed = c.stream("mixed", "/sub/split/left,bystander", EVENTS)
    await_subscribers(c, "left", 2)
    await_subscribers(c, "right", 1)
    c.ask("post", "POST", "/pub/many/left/right", JSON, "one")
    for stream in *streams, mixed:
        stream.read(b"one\n\n")
    c.ask("info", "GET", "/pub/many/left/right", JSON)
    c.ask("delete", "DELETE", "/pub/many/left/right", JSON)
    for stream in *streams, mixed:
        stream.finish()
    publish(c, "bystander", "two")
    kept.read(b"two\n\n")


def most_channels(c):
    names = [f"m{number}" for number in range(256)]
    c.ask("255", "POST", "/pub/split/" + ",".join(names[:255]), body="all")
    c.ask("256", "POST", "/pub/split/" + ",".join(names), body="none")
    c.ask("the last", "GET", "/sub?id=m254")
    c.ask("poll 256", "GET", "/sub/split/" + ",".join(names))
    quiet = ",".join(f"q{number}" for number in range(254))
    poll(c, "poll 255", f"/sub/split/{quiet},m0", 1)


def buffer_lengths(c):
    publish(c, "usual", *map(str, range(12)))
    c.ask("usual info", "GET", "/pub?id=usual")
    c.ask("usual oldest", "GET", "/sub?id=usual")
    first, *_ = publish(c, "a", *"123456", at="/pub/three/")
    c.ask("three info", "GET", "/pub/three/a")
    c.stream("three", "/sub?id=three_a", EVENTS).read(b"data: 6\n\n")
    url = f"/sub?id=three_a&last_event_id={first}"
    c.until(lambda: c.ask(None, "GET", url).body == b"4", "a burst to be let go of")
    stream = c.stream("gap in events", url, EVENTS)
    stream.read(b"\n\n")
    stream.read(b"\n\n")
    c.ask("gap in a poll", "GET", url)
    c.websocket("gap in a socket", url, META).frame()


def expiry(c):
    publish(c, "a", "stale", at="/pub/brief/")
    publish(c, "lasting", "lasting")
    c.until(lambda: c.ask(None, "GET", "/sub/interval/brief_a").status != 200, "the message to expire")
    c.ask("beside a lasting one", "GET", "/sub/split/brief_a,lasting")
    publish(c, "a", "fresh", at="/pub/brief/")
    c.ask("poll", "GET", "/sub?id=brief_a")


def nothing_kept(c):
    c.ask("unheard", "POST", "/pub/unkept/a", body="unheard")
    stream = c.stream("events", "/sub/split/unkept_a,besides", EVENTS)
    await_subscribers(c, "unkept_a", 1)
    c.ask("heard", "POST", "/pub/unkept/a", body="heard")
    stream.read(b" heard\n\n")
    publish(c, "besides", "kept")
    stream.read(b"kept\n\n")
    c.note("messages", info(c, "unkept_a")["messages"])


def large_messages(c):
    socket = c.websocket("socket", "/sub?id=large")
    streams = [c.stream(name, "/sub?id=large", headers) for name, headers in STREAMS.items()]
    for size in 125, 126, 5000, 65536, 900_000, 2_048_000:
        publish(c, "large", b"%d." % size + b"q" * (size - len(str(size)) - 4) + b"end")
        socket.frame()
        for stream in streams:
            stream.read(b"qend")
    poll(c, "poll", "/sub?id=large", 6)
    c.ask("too large", "POST", "/pub?id=large", {"Content-Length": 4 << 20})


def older_directives(c):
    c.ask("no channel", "POST", "/pub/old", body="one")
    c.ask("poll no channel", "GET", "/sub/old")
    c.ask("too long", "POST", "/pub/old?id=" + "n" * 13, body="one")
    c.ask("not yet made", "GET", "/sub/old?id=elder")
    for body in "one", "two", "three":
        c.ask(body, "POST", "/pub/old?id=elder", {"Content-Type": "text/plain"}, body)
    poll(c, "poll", "/sub/old?id=elder", 3)
    poll(c, "interval", "/sub/old/interval?id=elder", 3)
    c.ask("delete", "DELETE", "/pub/old?id=elder")
