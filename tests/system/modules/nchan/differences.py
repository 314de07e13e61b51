"""Every way in which Tailrace's answers may differ from Nchan's."""

from tests.support.differential import ABSENT, Difference

_PAGE = "<html>.*</html>\r\n"
_GAPS = (
    "(buffer_lengths/gap in a poll|giving_a_position/long ago|multiplexed_from_an_id_of_nchans/poll"
    "|bad_positions/(word|word of three|wrong count of three))"
)
_UNVERSIONED = "handshakes/no (version|key)"
_REFUSED_PUBLISHER = "(authorized_publishers|vetted_messages)/[^/]*"

# Each reason has rows of: where, Nchan's text, Tailrace's text.
_TABLE = {
    "HTTP's own framing: the two mean the same to any client": [
        (".*/header connection", "keep-alive", f"{ABSENT}|(upgrade, )?close"),
        (".*/header connection", "upgrade", "Upgrade"),
        (".*/header content-length", "<length>", ABSENT),  # as in a 101 or a 304
        ("handshakes/(meta second|other protocol)/header sec-websocket-protocol", "", ABSENT),
    ],
    "A proxy in front must not hold back a stream, nor keep what is private or passing": [
        (".*/header x-accel-buffering", ABSENT, "no"),
        (".*/header cache-control", ABSENT, "no-store(, no-transform)?|private"),
    ],
    "An nginx in front drops the Etag of an answer that it compresses": [
        (".*/header content-encoding", ABSENT, "identity"),
    ],
    "A published page must not run on the site's origin": [
        (".*/header content-security-policy", ABSENT, "sandbox"),
        (".*/header x-content-type-options", ABSENT, "nosniff"),
    ],
    "A refusal names its cause, and is never nginx's page": [
        (".*/header tailrace-problem", ABSENT, ".+"),
        (f"{_REFUSED_PUBLISHER}/header content-type", "text/html", ABSENT),
        (f"{_REFUSED_PUBLISHER}/body", _PAGE, ""),
        ("large_messages/too large/header content-type", "text/html", r"application/problem\+json"),
        ("large_messages/too large/body", _PAGE, '.*"too_large".*'),
    ],
    "A gap is told, where Nchan's clients will not take it for a message": [
        (f"{_GAPS}/header tailrace-gap", ABSENT, "2|unknown"),
        (f"{_GAPS}/header access-control-expose-headers", ABSENT, "Tailrace-Gap"),
        ("buffer_lengths/gap in events/read 2", "id: N:N\ndata: 4\n\n", 'event: gap\n.*"missed":2}\n\n'),
        ("buffer_lengths/gap in a socket/frame 1", "text id: N:N\n\n4", "pong gap: 2"),
    ],
    "Nchan's 408 loses the date, so its client starts again and gets messages twice": [
        ("(older_directives/poll 2|timeouts/poll with a position)/header last-modified", ABSENT, "<date>"),
        ("timeouts/after a 408/body", "one", "two"),
    ],
    "A date without a tag starts from that second": [
        ("(bad_positions/date without its tag|giving_a_position/bare date)/status", "400", "200"),
    ],
    "An ID with too many tags is refused like any other bad one, and is not sent back": [
        ("bad_positions/wrong count/header (etag|vary)", ".+", ABSENT),
        ("bad_positions/wrong count/header content-type", ABSENT, "text/plain"),
        ("bad_positions/wrong count/body", "", "Message ID invalid"),
    ],
    "A channel that is named twice is delivered once": [
        (r"one_channel_twice/events/read \d", r".*\[N\].*", "(: hi\n\n)?id: N:N\ndata: (one|two)\n\n"),
    ],
    "A carriage return must not end an event and forge the next": [
        ("carriage_returns/events/read 2", ".*three\r\revent: forged\n\n", ".*\ndata: event: forged\n\n"),
    ],
    "Browsers drop a WebSocket whose text frame is not UTF-8": [
        ("subscribing_by_socket/(bare|meta)/frame 6", "text .*\xff\xfe", "binary .*\xff\xfe"),
    ],
    "Nchan publishes only a message's first fragment": [
        ("a_message_in_fragments/poll/body", "in ", "in pieces"),
    ],
    "A close frame has the same code and other words": [
        ("a_subscriber_cannot_publish/socket/frame 1", "close 1008 Publish", "close 1008 .+"),
        ("control_frames/socket/frame 4", "close 1000 bye", "close 1000 "),
        ("socket_pings/silent/frame 2", "close 1000 410 Gon", "close 1000 410 Gone"),
        ("text_that_is_not_utf8/socket/frame 1", "close 1007 Invalid", "close 1007 .+"),
    ],
    "A faulty handshake is refused as RFC 6455 says, and as under /v1": [
        ("handshakes/version (14|banana)/status", "400", "426"),
        ("handshakes/(long|spaced) key/status", "101", "400"),
        (f"{_UNVERSIONED}/header content-type", "text/plain", r"application/problem\+json"),
        (f"{_UNVERSIONED}/body", "No Sec-Websocket-.*", '.*"bad_request".*'),
        (f"{_UNVERSIONED}/header (upgrade|sec-websocket-version|access-control-.*)", ABSENT, ".+"),
    ],
    "WebSocket messages are not compressed, which a client learns in the handshake": [
        ("handshakes/deflate/header sec-websocket-extensions", "permessage-deflate", ABSENT),
        ("handshakes/deflate window/status", "400", "101"),
    ],
    "Requests that leave out the channel's ID do not all share a channel": [
        ("bad_names/(publish to|poll) none/status", "20[02]", "404"),
    ],
    "A deleted channel is gone at once, not when memory is next collected": [
        ("life_of_a_channel/(deleted|delete again)/status", "200", "404"),
    ],
    "Channel info is worked out alike for any number of channels, and Accept in any letter case": [
        ("several_channels_at_once/info/status", "404", "200"),
        ("several_channels_at_once/delete/body", '{"messages": 0, .*', '{"messages": 1, .*'),
        ("info_formats/TEXT/JSON/header content-type", "text/plain", "text/json"),
        ("info_formats/TEXT/JSON/body", "queued messages: 2.*", '{"messages": 2, .*'),
    ],
    "`requested` also counts a subscriber of several channels, and one that was refused": [
        ("(nothing_kept/heard|older_directives/(one|two|three))/body", ".* -1 sec.*", ".* <seconds> sec.*"),
    ],
    "Nchan lets a WebSocket publisher in without asking the application": [
        ("authorized_sockets/pub refused/status", "101", "401"),
    ],
    "A frame on a pubsub location has a publisher type too": [
        ("vetted_frames/both call", "(?!.*x-publisher-type).*", ".*'x-publisher-type': 'websocket'.*"),
    ],
    "Another site's page gets nothing on the strength of a visitor's cookies or network": [
        ("authorizing_another_sites_page/poll/status", "200", "403"),
        ("origins/pub (preflight|info)/status", "200", "401"),
        ("listed_origins/(three .*|socket)/header access-control-allow-.*", "true|http://three.test", ABSENT),
    ],
}

DIFFERENCES = [Difference(reason, *row) for reason, rows in _TABLE.items() for row in rows]
