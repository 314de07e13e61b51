"""Every work by name, and the servers that it is not for.

steady: 10,000 WebSockets on one channel; 16 messages of 131 bytes, 4 a second. It also gives the cost of
    connecting, and idle memory. `sse` and `large` are the same over SSE, and with 4 KB messages.
same-client: `steady` with the very same requests to both servers, on Nchan's protocol, publishes too.
nchan-*, push-*: one transport of a module's protocol against /v1's, in two stacks that take short turns:
    8,000 idle clients, then 2,000 on one channel, and on 200. The worse of those two is the delivery's ratio.
    Nchan's stream is multipart, and both streams are compared with /v1's SSE.
burst: 5,000 WebSockets; 200 messages at up to 1,000 a second, each sent once the last is acknowledged.
channels: 1,000 channels of 10; 2,500 messages, 500 a second. For root, its processes run at real-time
    priority on both servers, since the machine's other tasks would decide so short a p99.
sparse: 10,000 channels of one; 1,500 messages, 500 a second, each the first of its channel.
spread: `sparse` on four workers that share the measured core, and on one, in two stacks that take turns.
command: 10,000 clients offer compression, and subscribe by a command. Nchan's do neither.
token, own: 10,000 clients connect, each with an HS256 token or a channel of its own.
publish, batch: `wrk` posts to one channel over 32 connections for 2 s, 1 or 100 messages a request.
varied: as `publish`, but to one of 100 channels at random, with a body of 60 to 500 bytes.
pages: `wrk` asks over 32 connections for the newest 50 comments of a followed channel, for 2 s plain and then
    for 1 s in gzip. nginx serves the same JSON from a static file, and its gzip from another.
rush: the same over 256 connections, on a channel that nobody follows.
visit: for 3 s, 1,600 visitors a second fetch a page in gzip, subscribe as in `command`, get three messages
    and leave. They share 20 channels, whose publishes are counted. nginx's page is a static file.
post: `wrk` posts comments to the edge for 2 s, over 100 channels, with 2,000 senders' tokens and the default
    rate limit. Nchan takes them as plain publishes.
deflate: comments to audiences of 10 and of 1,000, with and without compression, in turns.
io-submit: 10,000 WebSockets on one channel, with `io_submit` and with `send`, in two stacks that take turns.
resume: 10,000 clients connect 100 messages behind. Redis's commands include those that scripts run.
connections-N, channels-N: N connections on one channel, or on a channel each.
flat-connections, flat-channels: those loads on 1,500 and 15,000, in two stacks that take short turns. Read
    growth from these, as the separate runs also carry the machine's changes of speed.
hold: 100,000 WebSockets on 8 workers idle through two heartbeats, then all get 5 messages. A pause is the
    longest wait for a ping's answer, so it includes waiting for a core.
churn: for a minute, 3,200 clients a second connect and stay a second, while 2,000 others get messages.
audience: the most WebSockets on one channel with p99 within 15 ms, at 20 messages a second.
metrics: an edge that serves metrics, against one whose fan-out counts nothing.
million: a million stored channels against a thousand, by the CPU of Redis, the writer and the edge together.
memory: the growth of Redis's `used_memory` for each channel, with `keep_for` and names of 24 bytes.
firehose: `publish` and `varied` with the firehose on and off, in two stacks that take turns of a second.
webhook: 100,000 messages on 100 channels wait for one webhook, whose receiver then answers at once.
firehose-idle: Redis's commands during a long poll of 20 s, on a firehose of 100,000 channels and of 100.
counts: Redis's replies for one request to an edge for 100 channels' counts.
revocation: 20 senders' streams are ended at a time, among 15,000 and 1,500 connections with a token each.
room-joins: 10,000 members, each with a sender and a name, join a room over 10 s on four workers; then the
    same with 1,000. A client's events are counted in each whole second of the clock.
room-idle: 10,000 members on one worker, against as many subscribers with tokens. CPU includes Redis's.
rooms: Redis's commands over 6 s, with 100,000 rooms of one on 1,000 connections, and with one room.
signals: 1,000 WebSockets get 20 messages a second, alone and then among up to 2,000 signals a second.
latest: 10,000 updates at 1,000 a second, to 100 WebSockets that each read 2 KB a second.
sleeping: 5,000 threads of 100 comments are stored, and then a changed rule puts them to sleep in a folder,
    beside a bystander. That gives the rate, and the size awake. 95,000 more follow, and sleep as they come.
    Last, the first step is repeated with comments of bare text.
waking: threads of 100 and of 100,000 sleep in a folder. New servers then reach it as a bucket, through a
    counter that takes 20 ms for each answer. They read the threads, subscribe to them, and publish to them.
load-*: one address presses an edge, while a bystander asks for live messages, pages and polls. A run fails
    if the edge grows by over 400 MB, a message or a page takes over a second, or the bystander is refused.

Every server has the same warm-up and keeps 10,000 messages a channel. One process reads all subscribers, so
latency includes its queue. Nchan's connects vary twofold with what the machine charges for fresh memory.
"""

from collections.abc import Callable
from functools import partial

from loadtest.bench import comments, hibernation, presence, visitors
from loadtest.bench.compression import deflate
from loadtest.bench.flat import flat
from loadtest.bench.loads import LOADS, press
from loadtest.bench.meter import Figures
from loadtest.bench.pairs import batched_sends, metrics, spread
from loadtest.bench.protocols import PROTOCOLS, TRANSPORTS, against_v1, same_client
from loadtest.bench.servers import Stack
from loadtest.bench.stored import memory, million
from loadtest.bench.works import audience, churn, fan_out, hold, publishing, resume, small_channels

Work = Callable[[Stack, float], Figures]
WITH_TARGETS: dict[str, Work] = {
    "steady": fan_out,
    "sse": partial(fan_out, transport="sse", messages=6),
    "large": partial(fan_out, size=4096, messages=6),
    "burst": partial(fan_out, clients=5000, messages=200, rate=1000),
    "channels": small_channels,
    "sparse": partial(fan_out, channels=10_000, messages=1500, rate=500),
    "spread": spread,
    "command": partial(fan_out, by_command=True, messages=4, rate=10),
    "token": partial(fan_out, tokens=True, messages=4, rate=10),
    "own": partial(fan_out, channels=10_000, messages=200, rate=1000),
    "publish": publishing,
    "varied": partial(publishing, channels=100),
    "batch": partial(publishing, batch=100),
    "resume": resume,
    "audience": audience,
    "pages": visitors.pages,
}
COSTS: dict[str, Work] = {
    "rush": visitors.rush,
    "visit": visitors.visit,
    "post": visitors.post,
    "deflate": deflate,
    "io-submit": batched_sends,
    "same-client": same_client,
}
TABLE = WITH_TARGETS | COSTS
GROWTH: dict[str, Work] = {
    **{f"connections-{n}": partial(fan_out, clients=n, messages=10) for n in (1500, 5000, 15_000)},
    **{
        f"channels-{n}": partial(small_channels, clients=n, channels=n, messages=2000, rate=1000, used=True)
        for n in (1500, 5000, 15_000)
    },
}
FLAT: dict[str, Work] = {
    "flat-connections": partial(flat, channel_each=False),
    "flat-channels": partial(flat, channel_each=True),
}
AGAINST_V1: dict[str, Work] = {
    f"{protocol}-{transport}": partial(against_v1, protocol, transport)
    for protocol in PROTOCOLS
    for transport in TRANSPORTS
}
COMMENTS: dict[str, Work] = {
    "firehose": comments.firehose,
    "webhook": comments.webhook,
    "firehose-idle": comments.idle_reader,
    "counts": comments.counts,
    "revocation": comments.revocation,
}
PRESENCE: dict[str, Work] = {
    "room-joins": presence.joining,
    "room-idle": presence.idle_room,
    "rooms": presence.many_rooms,
    "signals": presence.signal_flood,
    "latest": presence.latest,
}
HIBERNATION: dict[str, Work] = {"sleeping": hibernation.sleeping, "waking": hibernation.waking}
OURS_ALONE: dict[str, Work] = {
    "metrics": metrics,
    "million": million,
    "memory": memory,
    **AGAINST_V1,
    **COMMENTS,
    **PRESENCE,
    **HIBERNATION,
}
WORKS = TABLE | GROWTH | FLAT | {"hold": hold, "churn": churn} | OURS_ALONE
WORKS |= {name: partial(press, load) for name, load in LOADS.items()}
NOT_FOR = {
    "nchan": {"hold", "spread", "rush", "deflate", "io-submit", *OURS_ALONE, *LOADS},
    "quart": {"hold", "churn", "spread", "audience", "deflate", "io-submit", *FLAT, *OURS_ALONE},
    "fast": set(),
}
