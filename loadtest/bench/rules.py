"""The configuration that Tailrace is measured with."""

RULES = """
[[channels]]
match = "private*"
keep_messages = 10000  # as in nchan.conf

[[channels]]
match = "posts*"
publish = "token"
keep_messages = 10000

[[channels]]
match = "comments:*"
subscribe = "anyone"
keep_messages = 10000
keep_for = "30d"

[[channels]]
match = "*"
subscribe = "anyone"
keep_messages = 10000
"""
# As in nchan.conf. The template says what a page needs to resume, as /v1's envelope does.
LOCATIONS = {
    "v1": "",
    "nchan": """
[[locations]]
path = "/sub/{channel}"
protocol = "nchan"
role = "subscriber"
subscriber_first_message = "newest"

[[locations]]
path = "/pub/{channel}"
protocol = "nchan"
role = "publisher"
""",
    "push": "".join(
        f"""
[[locations]]
path = "/{path}/{{channel}}"
protocol = "push-stream"
role = "subscriber"
transports = "{transport}"
message_template = '{{"id":~id~,"channel":"~channel~","text":~text~,"tag":"~tag~","time":"~time~"}}'
"""
        for path, transport in (
            ("ws", "websocket"),
            ("sse", "eventsource"),
            ("stream", "streaming"),
            ("poll", "long-polling"),
        )
    ),
}
