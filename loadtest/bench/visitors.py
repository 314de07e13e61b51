"""What a site's visitors do: load a page of history, stay for a while, and post."""

import gzip
import json
from contextlib import closing
from http.client import HTTPConnection
from itertools import islice

from loadtest.bench import usage
from loadtest.bench.meter import Figures, Meter
from loadtest.bench.prose import comments
from loadtest.bench.servers import SECRET, RunError, Stack
from loadtest.bench.works import SETTLE, ever_stored, scaled, warm_up, wrk
from tailrace import sign_token

PAGE = 50  # comments
PATH = f"/v1/history/c{{}}?limit={PAGE}"
# For wrk: the requests of a file, in turn.
IN_TURN = """
local requests, turn = {}, 0
for text in io.open([==[%s]==]):read("*a"):gmatch("[^\\f]+") do table.insert(requests, text) end
function request()
  turn = turn %% #requests + 1
  return requests[turn]
end
"""


def _store_pages(stack: Stack, channels: int) -> None:
    """Nchan has no pages, so nginx gets files that hold what Tailrace's pages do."""
    source = comments()
    for name in (f"c{n}" for n in range(channels)):
        items = [each | {"channel": name} for each in islice(source, PAGE)]
        if not stack.nchan:
            stack.call(stack.pub_port, "/v1/publish", json.dumps(items).encode())
            continue
        messages = [{"type": "message", "id": f"1766656800417-{n}"} | each for n, each in enumerate(items, 1)]
        page = {"messages": messages, "cursor": messages[-1]["id"], "more": False}
        body = json.dumps(page, separators=(",", ":")).encode()
        for file, content in ((name, body), (f"{name}.gz", gzip.compress(body, 6))):
            (stack.static / file).write_bytes(content)
            (stack.static / file).chmod(0o644)


def _page_bytes(stack: Stack, encoding: str) -> int:
    with closing(HTTPConnection("127.0.0.1", stack.sub_port, timeout=30)) as connection:
        connection.request("GET", PATH.format(0), headers={"Accept-Encoding": encoding})
        body = connection.getresponse().read()
    if len(json.loads(gzip.decompress(body) if encoding == "gzip" else body)["messages"]) != PAGE:
        raise RunError("the page is short")
    return len(body)


def _load_pages(stack: Stack, unit: str, encoding: str, seconds: int, clients: int = 32) -> Figures:
    size, lua = _page_bytes(stack, encoding), f'wrk.headers["Accept-Encoding"] = "{encoding}"'
    commands, before = stack.redis_commands(), stack.cpu_us()
    count, rate = wrk(stack, stack.sub_port, PATH.format(0), lua, seconds, clients)
    figures = stack.cpu_since(before, count, unit)
    figures[f"commands_per_{unit}"] = (stack.redis_commands() - commands) / count
    return {f"{unit}s_per_s": rate, f"{unit}_bytes": size} | figures


def pages(stack: Stack, scale: float) -> Figures:
    stack.start()
    _store_pages(stack, 1)
    follower = Meter(stack, "c", [stack.request("c0")])
    follower.connect()
    follower.idle(SETTLE)
    stack.record_profile()
    return _load_pages(stack, "page", "identity", scaled(2, scale)) | _load_pages(
        stack, "gzip_page", "gzip", 1
    )


def rush(stack: Stack, scale: float) -> Figures:
    stack.start()
    _store_pages(stack, 1)
    stack.record_profile()
    return _load_pages(stack, "page", "identity", scaled(2, scale), 256)


def visit(stack: Stack, scale: float) -> Figures:
    channels = 20
    rate = 3 * channels  # so that a visit takes up to a second
    stack.start()
    warm_up(stack)
    _store_pages(stack, channels)
    requests = [
        f"GET {PATH.format(n)} HTTP/1.1\r\nHost: 127.0.0.1\r\nAccept-Encoding: gzip\r\n\r\n\v"
        + stack.browser_request(f"c{n}", '"after":"%s"')
        for n in range(channels)
    ]
    meter = Meter(stack, "c", requests, channels)
    meter.connect()
    meter.idle(SETTLE)
    meter.publish(channels, 1000)  # those who stay learn where each channel is
    before = stack.cpu_us()
    run = meter.publish(scaled(3, scale) * rate, rate, churn=scaled(1600, scale))
    meter.idle(0.05)  # while the last ones leave
    figures = {"visits": run["visits"]} | stack.cpu_since(before, run["visits"], "visit")
    return figures | {f"{role}_mb": usage.resident_kb(pids) / 1024 for role, pids in stack.pids.items()}


def post(stack: Stack, scale: float) -> Figures:
    channels, path = 100, "/pub/" if stack.nchan else "/v1/publish/"
    requests, file = [], stack.folder / "posts"
    for n, comment in enumerate(islice(comments(), 2000)):
        channel, body = f"posts{n % channels}", json.dumps(comment["data"])
        token = sign_token(SECRET, sub=f"u{n}", publish=[channel], info=comment["info"])
        requests.append(
            f"POST {path}{channel} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        )
    file.write_bytes("\f".join(requests).encode())
    stack.start()
    warm_up(stack)
    before = stack.cpu_us()
    answered, rate = wrk(stack, stack.sub_port, "/", IN_TURN % file, 2)
    figures = stack.cpu_since(before, answered, "post")
    if not stack.nchan and (stored := ever_stored(stack, channels, "posts")) < answered:
        raise RunError(f"{answered} posts were answered, but {stored} stored")
    return {"posts_per_s": rate} | figures
