"""Long polls, plain polls and JSONP."""

from .calls import EPOCH, after, await_subscribers, await_text, delete, publish


def long_polling(client):
    publish(client, "lp1", "before")
    first_of_a_page = {"If-None-Match": "0", "If-Modified-Since": "null"}
    waiting = [
        client.send("first", "GET", "/lp/lp1", first_of_a_page),
        client.send("several", "GET", "/lp/lp0/lp1"),
        client.send("framed", "GET", "/framed/lp?channels=lp1"),
        client.send("jsonp", "GET", "/query/lp?channels=lp1&callback=Page_0_onmessage_1"),
        client.send("by header", "GET", "/sub/lp1", {"X-Nginx-PushStream-Mode": "long-polling"}),
        client.send("padded", "GET", "/padded/lp?channels=lp1", {"User-Agent": "old"}),
    ]
    await_subscribers(client, "lp1", len(waiting))
    publish(client, "lp1", "one", headers={"Event-Id": "e1"})
    first, *_ = [poll.finish() for poll in waiting]
    publish(client, "lp1", "two", "three")
    await_text(client, "/poll/lp1", after(first), "three")
    second = client.ask("second", "GET", "/lp/lp1", after(first))
    client.ask("nothing more", "GET", "/poll/lp1", after(second))


def polling(client):
    client.ask("empty", "GET", "/poll/po0")
    client.ask("empty with a date", "GET", "/poll/po0", {"If-Modified-Since": EPOCH, "If-None-Match": "3"})
    publish(client, "po1", "one", "two")
    client.ask("no position", "GET", "/poll/po1")
    both = client.ask("from the epoch", "GET", "/poll/po1", {"If-Modified-Since": EPOCH})
    unchanged = client.ask("unchanged", "GET", "/poll/po1", after(both))
    publish(client, "po1", "three")
    await_text(client, "/poll/po1", after(both), "three")
    client.ask("after a 304", "GET", "/poll/po1", after(unchanged))
    client.ask("framed", "GET", "/framed/poll?channels=po1.b2")
    for kind in ("sub", "ev", "lp"):
        client.ask(f"{kind} by header", "GET", f"/{kind}/po1.b1", {"X-Nginx-PushStream-Mode": "POLLING"})
    client.ask("poll by header", "GET", "/poll/po0", {"X-Nginx-PushStream-Mode": "polling"})


def jsonp(client):
    publish(client, "j1/j2", "one", "two")
    client.ask("one", "GET", "/lp/j1.b1?callback=take")
    client.ask("several", "GET", "/lp/j1.b2/j0.b2/j2.b1?callback=app.take")
    client.ask("framed", "GET", "/brief/lp?channels=j1.b2&callback=take")
    client.ask("bare text", "GET", "/bare/poll?channels=j1.b2&callback=take")
    client.ask("nothing", "GET", "/poll/j1?callback=take")
    client.ask("not a name", "GET", "/poll/j1.b1?callback=alert(1)%3Btake")
    client.stream("ignored by a stream", "/sub/j1.b1?callback=take").read(b"}")


def timeouts(client):
    targets = [
        f"/brief/{kind}?channels=to1{more}" for kind in ("lp", "own") for more in ("", "&callback=take")
    ]
    answers = [poll.finish() for poll in [client.send(target, "GET", target) for target in targets]]
    publish(client, "to1", "between two polls")
    for number, answer in enumerate(answers):
        client.ask(f"after {number}", "GET", "/lp/to1", after(answer))


def deleting_under_a_poll(client):
    publish(client, "dp1/dp2", "text")
    targets = ("/lp/dp1", "/lp/dp2/dp1", "/framed/lp?channels=dp1", "/lp/dp1?callback=take")
    waiting = [client.send(target, "GET", target) for target in targets]
    await_subscribers(client, "dp1", len(waiting))
    delete(client, "dp1")
    for poll in waiting:
        poll.finish()


SCRIPTS = (long_polling, polling, jsonp, timeouts, deleting_under_a_poll)
