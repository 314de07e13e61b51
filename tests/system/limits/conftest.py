"""A stack whose every limit is set low."""

import pytest

from tests.support import RULES

LOW = """
[limits]
channels_per_connection = 2
url_bytes = 500
header_bytes = "1KiB"
message_bytes = 1000
frame_bytes = 2000
batch_bytes = 5000
batch_messages = 5
json_depth = 3
commands_per_second = 10
request_seconds = 2
history_messages = 4
history_bytes = 1500
last_messages = 6
tail_bytes = 1
"""


@pytest.fixture
def low(watch, shared_stack, lane):
    return watch(shared_stack(lane=lane, config=RULES + LOW))
