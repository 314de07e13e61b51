"""One stack for each lane, with publisher locations of both protocols and an application behind them."""

import time

import pytest

from tests.support.site import Site

CONFIG = """
[limits]
message_bytes = "256KiB"

[[channels]]
match = "three:*"
subscribe = "anyone"
keep_messages = 3

[[channels]]
match = "limited:*"
rate_limit = "2/1h"
post_bytes = 10

[[channels]]
match = "filtered:*"
subscribe = "anyone"
filter_url = "@SITE@/filter"
client_events = ["chat"]

[[channels]]
match = "screened:*"
subscribe = "anyone"
filter_url = "@SITE@/filter"

[[channels]]
match = "*:*"
subscribe = "anyone"
rate_limit = "none"
"""
NCHAN = {
    "pub": 'allow = "127.0.0.1"\nchannel_id_split_delimiter = ","\n'
    'websocket_client_heartbeat = ["PING", "PONG"]',
    "keyed": 'websocket_ping_interval = "50ms"',
    "far": 'allow = ["192.0.2.0/24", "2001:db8::/32"]',
    "unstored": "store_messages = false\nclient_max_body_size = 10",
    "named": 'eventsource_event = "fixed"\ntransports = "http"',
    "upstream": 'publisher_upstream_url = "@SITE@/upstream"\nupstream_timeout = "1s"',
    "guarded": 'authorize_url = "@SITE@/authorize"\nauthorize_headers = {X-Id = "{nchan_channel_id}"}',
}
PUSH_STREAM = {
    "push": 'role = "publisher"\nallow = "127.0.0.1"',
    "admin": 'role = "publisher"\nadmin = true\nallowed_origins = "*"',
    "quiet": 'role = "publisher"\nstore_messages = false\n'
    "channel_info_on_publish = false\nclient_max_body_size = 10",
    "stats": 'role = "statistics"\nwildcard_channel_prefix = "wild"',
}
for name, keys in NCHAN.items():
    CONFIG += f'[[locations]]\npath = "/{name}/{{channel}}"\nprotocol = "nchan"\nrole = "publisher"\n{keys}\n'
for name, keys in PUSH_STREAM.items():
    CONFIG += f'[[locations]]\npath = "/{name}"\nprotocol = "push-stream"\nchannel = "{{arg.id}}"\n{keys}\n'
CONFIG += """
[[locations]]
path_regex = '^/stats/(\\w+)$'
protocol = "push-stream"
role = "statistics"
channel = "{path.1}:{arg.id}"

[[locations]]
path = "/both/{channel}"
protocol = "push-stream"
role = "pubsub"

[[locations]]
path = "/pubsub/{channel}"
when = {"arg.side" = "on"}
protocol = "nchan"
role = "pubsub"
channel = "side:{channel}"

[[locations]]
path = "/pubsub/{channel}"
protocol = "nchan"
role = "pubsub"
admin = true
channel_id_split_delimiter = ","
"""


def _answer(call):
    """The body, or the channel, says what the application answers."""
    if call.path == "/authorize":
        return (200 if call.headers["x-id"].startswith("yes:") else 401), b"no"
    if call.path == "/filter":
        verdicts = {"spam": (400, {"detail": "no spam"}), "darn": (200, {"data": "d**n"}), "hm": (202, b"")}
        return verdicts.get(call.json()["data"], (204, b""))
    status, _, rest = call.body.partition(b" ")
    if rest == b"slowly":
        time.sleep(0.1)
    if not status.isdigit():
        return (None, b"") if status == b"hang-up" else (200, b"x" * 300_000)
    return int(status), b"" if status in (b"204", b"304") else rest.upper(), {"Content-Type": "text/x-loud"}


@pytest.fixture(scope="session")
def application():
    with Site(_answer) as site:
        yield site


@pytest.fixture
def config(application):
    return CONFIG.replace("@SITE@", application.url)


@pytest.fixture
def stack(watch, shared_stack, lane, config):
    return watch(shared_stack(lane=lane, config=config, writer_flags=("--trusted-proxy", "127.0.0.2/31")))
