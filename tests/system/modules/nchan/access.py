"""Origins, and the calls that a location makes to the application."""

import time

from .steps import EVENTS, JSON, META, STREAMS, await_subscribers, poll, publish

_SHOWN = ("x-channel-id", "x-subscriber-type", "x-publisher-type", "x-original-uri", "cookie", "content-type")


def application(call):
    """The site's own server. A cookie picks the verdict on a client, and a message names its own."""
    if call.path == "/slow":
        time.sleep(2)  # longer than its location waits
        return None, b""
    if call.path.startswith("/vet"):
        word = call.body.partition(b" ")[0]
        if word == b"blank":
            return 200, b""
        if word in (b"204", b"304"):
            return int(word), b""
        return int(word), b"vetted " + call.body, {"Content-Type": "text/x-vetted"}
    status = call.headers.get("cookie", "status=200").partition("=")[2]
    if status == "hang-up":
        return None, b""
    extra = {"Content-Type": "text/x-verdict", "X-Reason": "ripe", "Location": "http://one.test/login"}
    return int(status), b"" if status == "204" else b"the verdict", extra


def _calls(c, channel):
    return [
        (call.path, {name: call.headers[name] for name in _SHOWN if name in call.headers}, call.body)
        for call in c.site.calls
        if f"/{channel}" in call.headers.get("x-original-uri", "")
    ]


def _note_calls(c, channel):
    for number, call in enumerate(_calls(c, channel)):
        c.note(f"call {number}", call)


def origins(c):
    origin = {"Origin": "http://one.test"}
    asking = origin | {"Access-Control-Request-Method": "GET"}
    for name, url in {"sub": "/sub?id=cors", "pub": "/pub?id=cors", "both": "/both/cors"}.items():
        c.ask(f"{name} options", "OPTIONS", url)
        c.ask(f"{name} preflight", "OPTIONS", url, asking)
    c.ask("post to both", "POST", "/both/cors", origin, "one")
    c.ask("pub info", "GET", "/pub?id=cors", origin)
    c.ask("poll", "GET", "/sub?id=cors", origin)
    c.ask("bare host", "GET", "/sub?id=cors", {"Origin": "one.test"})
    c.ask("nothing new", "GET", "/sub/interval/cors_empty", origin)
    c.ask("refused", "GET", "/sub/sockets/cors", origin)
    c.ask("anyone", "GET", "/sub/anyone/cors", origin)
    c.ask("renamed tag", "GET", "/sub/renamed/cors", origin)
    for name, headers in STREAMS.items():
        c.stream(name, "/sub?id=cors", origin | headers)
    c.websocket("socket", "/sub?id=cors", origin)
    c.ask("timeout", "GET", "/sub/timeout/cors_empty", origin)


def listed_origins(c):
    url = "/both/listed/members"
    for name in "one", "two", "three":
        origin = {"Origin": f"http://{name}.test"}
        c.ask(f"{name} post", "POST", url, origin, name)
        c.ask(f"{name} poll", "GET", url, origin)
        c.ask(f"{name} preflight", "OPTIONS", url, origin)
    c.websocket("socket", url, {"Origin": "http://three.test"})
    c.ask("no origin", "GET", url)


def authorized_subscribers(c):
    url, cookie = "/sub/guarded/admitted?x=1", {"Cookie": "status=204"}
    publish(c, "admitted", "one")
    for name, headers in (STREAMS | {"poll": {}}).items():
        c.stream(name, url, cookie | headers).read(b"one")
    c.websocket("socket", url, cookie | META).frame()
    _note_calls(c, "admitted")


def refused_subscribers(c):
    url = "/sub/guarded/barred"
    for status in "302", "401", "403", "500", "hang-up":
        c.ask(status, "GET", url, {"Cookie": f"status={status}"})
    for name, headers in STREAMS.items():
        c.ask(name, "GET", url, headers | {"Cookie": "status=406"})
    c.websocket("socket", url, {"Cookie": "status=406"})


def an_application_that_is_slow(c):
    c.ask("poll", "GET", "/sub/slow/tardy")


def authorizing_another_sites_page(c):
    publish(c, "foreign", "one")
    c.ask("poll", "GET", "/sub/guarded/foreign", {"Cookie": "status=200", "Origin": "http://one.test"})


def authorized_publishers(c):
    for side in "pub", "both":
        url = f"/{side}/guarded/gated"
        for status in "200", "401":
            c.ask(f"{side} {status}", "POST", url, {"Cookie": f"status={status}"}, side + status)
        c.ask(f"{side} delete", "DELETE", url, {"Cookie": "status=403"})
    _note_calls(c, "gated")


def authorized_sockets(c):
    for side in "pub", "both":
        url = f"/{side}/guarded/wired_{side}"
        c.websocket(side, url, {"Cookie": "status=200"}).write("framed").frame()
        c.websocket(f"{side} refused", url, {"Cookie": "status=401"}).hang_up()
    _note_calls(c, "wired_both")


def vetted_messages(c):
    for side in "pub", "both":
        for body in "200 a", "201 b", "202 c", "304 d", "204 e", "403 f", "404 g", "500 h", "blank":
            headers = JSON | {"Content-Type": "text/x-sent"}
            c.ask(f"{side} {body}", "POST", f"/{side}/vetted/vet_{side}?x=1", headers, body)
        position = poll(c, f"{side} poll", f"/sub?id=vet_{side}", 5)
        c.ask(f"{side} no more", "GET", f"/sub/interval/vet_{side}", position)
    c.note("call", _calls(c, "vet_pub")[0])


def vetted_frames(c):
    for side in "pub", "both":
        subscriber = c.websocket(f"{side} subscriber", f"/sub?id=frames_{side}", META)
        await_subscribers(c, f"frames_{side}", 1)
        socket = c.websocket(side, f"/{side}/vetted/frames_{side}")
        for body in "200 a", "304 b", b"200 c":
            socket.write(body).frame()
            subscriber.frame()
        socket.write("204 d").write("200 e").frame()
        subscriber.frame()
        socket.write("403 f").frame()
        c.note(f"{side} call", _calls(c, f"frames_{side}")[0])


def comings_and_goings(c):
    url = "/sub/watched/seen?x=1"

    def await_calls(count):
        c.until(lambda: len(_calls(c, "seen")) == count, f"call {count}")

    publish(c, "seen", "one")
    c.ask("a poll makes no call", "GET", url)
    for number, headers in enumerate([*STREAMS.values(), None]):
        client = c.stream(None, url, headers) if headers else c.websocket(None, url)
        await_calls(2 * number + 1)
        await_subscribers(c, "seen", 1)
        client.hang_up()
        await_calls(2 * number + 2)
    c.stream(None, url, EVENTS)
    await_calls(9)
    c.ask(None, "DELETE", "/pub?id=seen")
    await_calls(10)
    _note_calls(c, "seen")
