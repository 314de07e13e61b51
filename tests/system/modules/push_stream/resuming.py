"""Each way to ask for stored messages, on each transport."""

from .calls import EPOCH, LAST, POLLS, STREAMS, in_headers, in_query, positions, publish, read_to, subscribe

_KINDS = (*STREAMS, *POLLS)


def backtracking(client):
    publish(client, "bt1/bt2/bt3", "one", "two", "three")
    publish(client, "bt3", LAST)
    for kind in _KINDS:
        read_to(subscribe(client, kind, f"/{kind}/bt2.b2/bt1/bt3.b9"))
    client.ask("none", "GET", "/poll/bt1.b0")
    client.ask("huge", "GET", "/poll/bt1.b99999999")
    client.ask("twice", "GET", "/poll/bt1.b1/bt1.b1")
    client.ask("empty segments", "GET", "/query/poll?channels=/bt1.b1//bt2.b1/")
    client.ask("beside a date", "GET", "/poll/bt1.b1/bt2", {"If-Modified-Since": EPOCH})
    client.ask("beside a position", "GET", "/poll/bt1.b2", in_headers(positions(client, "bt1")[-1]))


def by_time_and_tag(client):
    publish(client, "tt1", "one", "two", "three", LAST)
    time, tag = second = positions(client, "tt1")[1]
    for kind in _KINDS:
        read_to(subscribe(client, f"{kind} headers", f"/{kind}/tt1", in_headers(second)))
        read_to(subscribe(client, f"{kind} query", f"/query/{kind}?channels=tt1&{in_query(second)}"))
    client.ask("weak", "GET", "/poll/tt1", in_headers((time, f"W/{tag}")))
    client.ask("a tag alone", "GET", "/poll/tt1", {"If-None-Match": tag})
    client.ask("headers where the query counts", "GET", "/query/poll?channels=tt1", in_headers(second))
    client.ask("the query where headers count", "GET", f"/poll/tt1?{in_query(second)}")


def by_date(client):
    publish(client, "da1", "one", "two")
    publish(client, "da2", "three", LAST)
    for kind in _KINDS:
        read_to(subscribe(client, kind, f"/{kind}/da1/da2", {"If-Modified-Since": EPOCH}))
    dates = {
        "RFC 850": "Sunday, 06-Nov-94 08:49:37 GMT",
        "asctime": "Sun Nov  6 08:49:37 1994",
        "future": "Fri, 01 Jan 2100 00:00:00 GMT",
        "nonsense": "yesterday",
    }
    for name, date in dates.items():
        client.ask(name, "GET", "/poll/da1", {"If-Modified-Since": date})
    publish(client, "da4", *"123456")
    client.ask("more than are kept", "GET", "/poll/da4", {"If-Modified-Since": EPOCH})
    time, _ = positions(client, "da1")[0]
    client.ask("its second with tag 0", "GET", "/poll/da1", in_headers((time, 0)))
    publish(client, "da3", "one")
    client.ask("its second", "GET", "/poll/da3", {"If-Modified-Since": positions(client, "da3")[0][0]})


def by_event_id(client):
    for text, id in (("one", "e 1"), ("two", "e2"), ("three", None), ("four", "e2"), (LAST, "e5")):
        publish(client, "ei1", text, headers={"Event-Id": id})
    publish(client, "ei2", "other")
    for kind in _KINDS:
        read_to(subscribe(client, f"{kind} header", f"/{kind}/ei1", {"Last-Event-Id": "e 1"}))
        read_to(subscribe(client, f"{kind} query", f"/query/{kind}?channels=ei1&eventid=e%201"))
    for id in ("e2", "e5", "unknown"):
        client.ask(id, "GET", "/poll/ei1", {"Last-Event-Id": id})
    client.ask("in one of two channels", "GET", "/poll/ei2/ei1", {"Last-Event-Id": "e 1"})
    client.ask(
        "beside an earlier date", "GET", "/poll/ei1", {"Last-Event-Id": "e5", "If-Modified-Since": EPOCH}
    )
    later = in_headers(positions(client, "ei1")[3])
    client.ask("beside a later position", "GET", "/poll/ei1", {"Last-Event-Id": "e 1"} | later)


SCRIPTS = (backtracking, by_time_and_tag, by_date, by_event_id)
