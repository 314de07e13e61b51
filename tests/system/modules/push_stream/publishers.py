"""Publishing, channel info, deleting and statistics."""

from .calls import await_subscribers, await_text, publish

_ACCEPTS = (
    *("text/plain", "application/json", "application/yaml", "application/xml", "text/x-json", "text/x-yaml"),
    *("*/*", "text/html, application/xml;q=0.9", "text/xml", "image/png"),
)


def publishing(client):
    client.ask("unknown", "GET", "/pub?id=p1")
    client.ask("post", "POST", "/pub?id=p1", {"Content-Type": "application/json"}, "not JSON")
    client.ask("put", "PUT", "/pub?id=p1", None, "two")
    chunked = {"Transfer-Encoding": "chunked", "Content-Length": None}
    client.ask("chunked", "POST", "/pub?id=p1", chunked, "2\r\nth\r\n3\r\nree\r\n0\r\n\r\n")
    client.ask("expect", "POST", "/pub?id=p1", {"Expect": "100-continue"}, "four")
    client.ask("http 1.0", "POST", "/pub?id=p1", None, "five", version="1.0")
    client.ask("with a backtrack", "POST", "/pub?id=p1.b3", None, "six")
    client.ask("info", "GET", "/pub?id=p1")
    client.ask("newest five", "GET", "/poll/p1.b9")
    client.ask("no info", "POST", "/pub-plain", {"X-Channel": "p2"}, "by header")
    client.ask("info all the same", "GET", "/pub-plain", {"X-Channel": "p2"})


def publishing_to_several(client):
    client.ask("post", "POST", "/pub?id=s1/s2", None, "both")
    client.ask("twice", "POST", "/pub?id=s3/s3", None, "one channel")
    client.ask("trailing slash", "POST", "/pub?id=s1/", None, "first")
    client.ask("leading slash", "POST", "/pub?id=/s2", None, "second")
    client.ask("info", "GET", "/pub?id=s2/s1")
    client.ask("one known", "GET", "/pub?id=s0/s1")
    client.ask("none known", "GET", "/pub?id=s0/s00")
    client.ask("stored", "GET", "/poll/s1.b5/s2.b5")
    client.ask("delete", "DELETE", "/pub?id=s1/s0/s2")
    client.ask("deleted", "GET", "/pub?id=s1/s2")


def channel_names(client):
    names = (
        "n.b",
        "n.b1x",
        "n.bb2",
        "n:1-2_3",
        "n%20space",
        "n%C3%A9",
        "n+plus",
        "n~text~",
        "n@x,y=z",
        "all",
    )
    for name in (*names, "n%2Fslash", "n" * 40):
        client.ask(f"post {name}", "POST", f"/pub?id={name}", None, "text")
        client.ask(f"poll {name}", "GET", f"/poll/{name}.b1")
    publish(client, "news_sport", "goal")
    publish(client, "news_front", "headline")
    client.ask("a mixture", "GET", "/news?topic=sport")


def refused_publishers(client):
    for method in ("GET", "POST", "DELETE"):
        body = "text" if method == "POST" else None
        for name in ("", "ALL", "r*", "r/ALL", "r" * 41):
            client.ask(f"{method} {name}", method, f"/pub?id={name}", None, body)
    client.ask("no argument", "POST", "/pub", None, "text")
    client.ask("empty", "POST", "/pub?id=r1", None, "")
    client.ask("no length", "POST", "/pub?id=r1")
    client.ask("at the limit", "POST", "/pub-plain", {"X-Channel": "r2"}, "x" * 1024)
    client.ask("too large", "POST", "/pub-plain", {"X-Channel": "r2"}, "x" * 1025)
    client.ask("too large anywhere", "POST", "/pub?id=r3", None, "x" * (2**20 + 1))
    for method in ("HEAD", "PATCH", "OPTIONS"):
        client.ask(f"admin {method}", method, "/pub?id=r2")
    for method in ("HEAD", "DELETE", "OPTIONS"):
        client.ask(f"plain {method}", method, "/pub-plain", {"X-Channel": "r2"})
    client.ask("OPTIONS for one origin", "OPTIONS", "/pub-unstored/r")


def deleting(client):
    client.ask("unknown", "DELETE", "/pub?id=d1")
    publish(client, "d1", "old", "older")
    client.ask("known", "DELETE", "/pub?id=d1")
    client.ask("again", "DELETE", "/pub?id=d1")
    client.ask("info", "GET", "/pub?id=d1")
    client.ask("nothing is left", "GET", "/poll/d1.b5")
    client.ask("anew", "POST", "/pub?id=d1", None, "new")
    await_text(client, "/poll/d1.b5", None, "new")
    client.ask("only the new", "GET", "/poll/d1.b5")


def not_storing(client):
    client.ask("unheard", "POST", "/pub-unstored/a", None, "unheard")
    client.ask("no backtrack", "GET", "/poll/unstored_a.b5")
    client.ask("unauthorized", "GET", "/known/sub?channels=unstored_a")
    stream = client.stream("live", "/sub/unstored_a.b5")
    await_subscribers(client, "unstored_a", 1)
    client.ask("heard", "POST", "/pub-unstored/a", None, "heard")
    stream.read(b"}")


def statistics(client):
    client.ask("unknown", "GET", "/stats?id=t1")
    client.ask("no such prefix", "GET", "/stats?id=t_*")
    publish(client, "t_1", "one", "two")
    publish(client, "t_2", "one")
    for accept in _ACCEPTS:
        client.ask(f"one as {accept}", "GET", "/stats?id=t_1", {"Accept": accept})
    for accept in _ACCEPTS[:4]:
        client.ask(f"prefix as {accept}", "GET", "/stats?id=t_*", {"Accept": accept})
        client.ask(f"publish as {accept}", "POST", "/pub?id=t3", {"Accept": accept}, "text")
    client.ask("several", "GET", "/stats?id=t_2/t0/t_1")
    client.ask("too long", "GET", f"/stats?id={'t' * 41}")
    for method in ("POST", "PUT", "DELETE", "HEAD", "OPTIONS"):
        client.ask(method, method, "/stats?id=t_1")


def totals(client):
    """Only for a server that no other script uses."""
    client.ask("empty summary", "GET", "/stats")
    client.ask("empty list", "GET", "/stats?id=ALL")
    publish(client, "a", *"123456")
    publish(client, "all_b", "one")
    stream = client.stream(None, "/sub/a/all_b")
    await_subscribers(client, "a", 1)
    for accept in _ACCEPTS[:4]:
        client.ask(f"summary as {accept}", "GET", "/stats", {"Accept": accept})
    for name in ("ALL", "*", "all_*"):
        client.ask(name, "GET", f"/stats?id={name}")
    stream.hang_up()


def counting_subscribers(client):
    streams = [
        client.stream(None, "/sub/c1/c2"),
        client.stream(None, "/ev/c1"),
        client.websocket(None, "/ws/c1"),
    ]
    await_subscribers(client, "c1", 3)
    await_subscribers(client, "c2", 1)
    client.ask("without messages", "GET", "/pub?id=c2")
    client.ask("publish", "POST", "/pub?id=c1", None, "text")
    for stream in streams:
        stream.hang_up()
    await_subscribers(client, "c1", 0)


SCRIPTS = (
    *(publishing, publishing_to_several, channel_names, refused_publishers, deleting, not_storing),
    *(statistics, counting_subscribers),
)
