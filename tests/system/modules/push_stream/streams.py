"""Subscribers that stay connected, and the templates and refusals that all transports share."""

from .calls import LAST, POLLS, STREAMS, await_subscribers, delete, publish, read_all, read_to, subscribe

_LABELS = {"Event-Id": "event 7", "Event-Type": "price"}


def live(client):
    publish(client, "l1", "before")
    targets = [f"/{kind}/l1/l2" for kind in (*STREAMS, "iframe")] + [f"/{kind}/l1" for kind in STREAMS]
    targets += [f"/{style}/{kind}?channels=l1" for style in ("framed", "bare") for kind in STREAMS]
    streams = [subscribe(client, target, target) for target in targets]
    publish(client, "l1", "h%C3%A9llo", "héllo ~id~ ~text~")
    publish(client, "l1", "labelled", headers=_LABELS)
    publish(client, "l1", "typed", headers={"event-type": "error", "Event-Ids": "ignored"})
    publish(client, "l1", LAST)
    for stream in streams:
        read_to(stream)
    publish(client, "l2", "other channel")
    for stream in streams[:4]:
        read_to(stream, "other channel")


def old_http(client):
    publish(client, "o1", LAST)
    for kind in ("sub", "ev", "lp"):
        read_to(client.stream(kind, f"/{kind}/o1.b1", version="1.0"))


def lines(client):
    publish(client, "m1", "a\nb\rc\r\nd\\ne", "a\n\nid: 9\n", "\n", " a", LAST)
    for style in ("framed", "bare"):
        for kind in (*STREAMS, "poll"):
            read_to(subscribe(client, f"{style} {kind}", f"/{style}/{kind}?channels=m1.b5"))


def bytes_and_sizes(client):
    publish(client, "b1", "x" * 125, "x" * 126, "x" * 65535, "x" * 65536, LAST)
    for kind in STREAMS:
        read_to(subscribe(client, kind, f"/bare/{kind}?channels=b1.b5"))
    client.ask("poll", "GET", "/bare/poll?channels=b1.b2")  # ours would take two polls for all five
    publish(client, "b2", bytes(range(256)), LAST)
    for kind in ("sub", "ws", "poll"):
        read_to(subscribe(client, f"every byte {kind}", f"/bare/{kind}?channels=b2.b5"))


def quoting(client):
    """Publishers that escape their own text must get it through as it is."""
    texts = {
        "escaped": r"say \"hi\" \\ \u00e9 \n",
        "apostrophe": r"it\'s",
        "markup": "<b>1 & 2</b>",
        "quote": 'a","id":"b',
        "script": "');alert(1);('</script>",
        "newline": "a\nb",
    }
    for name, text in texts.items():
        publish(client, f"q_{name}", text, LAST)
        for kind in ("poll", "ev", "iframe"):
            read_to(subscribe(client, f"{name} {kind}", f"/{kind}/q_{name}.b2"))
    publish(client, "q1", '{"a": [1, "<b>\\"</b>"]}', "12", '"text"')
    client.ask("objects", "GET", "/objects/q1.b5")
    client.ask("objects as JSONP", "GET", "/objects/q1.b5?callback=take")


def pings(client):
    stream, events, socket = (subscribe(client, kind, f"/pinged/{kind}?channels=g1") for kind in STREAMS)
    for _ in range(2):
        stream.read(b"}")
        events.read(b": -1\n")
        socket.frame()


def lifetimes(client):
    for stream in [subscribe(client, kind, f"/brief/{kind}?channels=e1") for kind in STREAMS]:
        read_all(stream)


def deletions(client):
    publish(client, "x1/x2/x3", "text")
    targets = [f"/framed/{kind}?channels={channels}" for kind in STREAMS for channels in ("x1", "x1/x2")]
    streams = [subscribe(client, target, target) for target in (*targets, "/iframe/x1", "/ev/x1")]
    delete(client, "x1")
    for stream in streams[1:6:2]:
        read_to(stream, "Channel deleted")
    publish(client, "x1", "for newcomers")
    publish(client, "x2", "still subscribed")
    for stream in streams[1:6:2]:
        read_to(stream, "still subscribed")
    delete(client, "x2", "closed for the night")
    for stream in streams:
        read_all(stream)


def deleting_an_empty_channel(client):
    stream = client.stream("stream", "/sub/y1")
    await_subscribers(client, "y1", 1)
    client.ask("delete", "DELETE", "/pub?id=y1")
    stream.finish()


def padding(client):
    publish(client, "a1", "x", "x" * 105, "x" * 221, "x" * 400, LAST)
    for agent in ("old", "Older", "new"):
        read_to(client.stream(f"sub {agent}", "/padded/sub?channels=a1.b5", {"User-Agent": agent}))
        read_to(client.stream(f"ev {agent}", f"/padded/ev?channels=a1.b5&agent={agent}"))
    client.ask("lp", "GET", "/padded/lp?channels=a1.b2", {"User-Agent": "old"})


def refused_subscribers(client):
    for kind in ("sub", "ws", "lp"):
        for name in ("", "ALL", "f*", "f" * 41, "all_1", "f1/all_1/all_2/all_3"):
            answer = subscribe(client, f"{kind} {name}", f"/{kind}/{name}")
            if kind != "lp" and answer.socket.fileno() >= 0:
                read_all(answer)
        for method in ("POST", "HEAD", "OPTIONS"):
            client.ask(f"{kind} {method}", method, f"/{kind}/f1")
    client.stream("wildcards beside a channel", "/sub/f1/all_1/all_2")


def known_channels_only(client):
    client.ask("unknown", "GET", "/known/sub?channels=k1")
    read_all(client.websocket("unknown ws", "/known/ws?channels=k1"))
    publish(client, "k1", "text")
    client.stream("known", "/known/sub?channels=k1")
    client.stream("with a wildcard", "/known/sub?channels=k1/all_k")
    client.ask("with an unknown", "GET", "/known/sub?channels=k1/k2")


def full_channel(client):
    for _ in range(20):
        client.stream(None, "/sub/u1")
    client.ask("stream", "GET", "/sub/u1")
    client.ask("long poll", "GET", "/lp/u2/u1")
    read_all(client.websocket("ws", "/ws/u1"))


def origins(client):
    publish(client, "h1", "text")
    origin = {"Origin": "https://shop.example"}
    for kind in (*STREAMS, *POLLS):
        subscribe(client, f"any {kind}", f"/query/{kind}?channels=h1.b1", origin)
        subscribe(client, f"unset {kind}", f"/{kind}/h1.b1", origin)
    client.ask(
        "preflight", "OPTIONS", "/query/lp?channels=h1", origin | {"Access-Control-Request-Method": "GET"}
    )
    client.ask("refused", "GET", "/query/lp?channels=ALL", origin)
    client.stream("from a variable", "/known/sub?channels=h1&origin=https://shop.example", origin)


SCRIPTS = (
    *(
        live,
        old_http,
        lines,
        bytes_and_sizes,
        quoting,
        pings,
        lifetimes,
        deletions,
        deleting_an_empty_channel,
    ),
    *(padding, refused_subscribers, known_channels_only, full_channel, origins),
)
