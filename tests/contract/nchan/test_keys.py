"""A location's keys are checked as the config is read."""

import pytest

from tailrace_shared.config.file import parse_config
from tailrace_shared.model.problems import SetupError

LOCATION = """
[[channels]]
match = "*"
[[locations]]
path = "/sub/{channel}"
protocol = "nchan"
role = "subscriber"
"""


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ('authorize_url = "http://{host}/auth"', "only in the path or the query"),
        ('authorize_url = "http://app{uri}"', "only in the path or the query"),
        ('authorize_url = "/auth"', "starts with http"),
        ('authorize_headers = {X-A = "b"}', "needs authorize_url"),
        ('authorize_url = "http://app"\nauthorize_headers = {X-A = "b\\nc"}', "one line"),
        ('authorize_url = "http://app"\nauthorize_headers = {Upgrade = "b"}', "cannot be set"),
        ('channel = "{nchan_channel_id}"', "not one of the variables"),
        ('channel_group = "a/b"', "may not hold"),
        ('eventsource_ping_data = "a\\rb"', "one line"),
        ("subscriber_first_message = 33", "from -32 to 32"),
        ("subscriber_timeout = 30", "such as"),
        ('transports = "http"', "none of its transports"),
        ('transports = "long-poll"', 'did you mean "longpoll"'),
        ('websocket_client_heartbeat = "PING"', "what it gets back"),
        ('access_control_allow_origin = "example.com"', "must list origins"),
    ],
)
def test_a_bad_key_is_named(keys, fault):
    with pytest.raises(SetupError, match=fault):
        parse_config(LOCATION + keys)
