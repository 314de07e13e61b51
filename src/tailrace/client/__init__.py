"""The Python client, whose public names are those that `tailrace` exports.

Only `blocking` and `asynchronous` do I/O. The other modules decide, for both, what to send, what an answer
means and when to try again. A method that sends one request is written once, as a function that returns
a `Call`, or `Lines` if the answer is NDJSON.
"""

from tailrace.client.asynchronous import AsyncClient, AsyncSubscription
from tailrace.client.blocking import Client, Subscription
from tailrace.client.errors import BadWebhook, Refused, TailraceError, Unavailable
from tailrace.client.events import (
    Deleted,
    Edited,
    Event,
    Gap,
    Member,
    Message,
    Occupied,
    Presence,
    Retracted,
    Signal,
    Subscribed,
    Vacated,
)
from tailrace.client.firehose import FirehosePage
from tailrace.client.history import Page
from tailrace.client.inside import (
    ChannelsPage,
    Explanation,
    Hidden,
    ListedChannel,
    ListedSender,
    ProcessStatus,
    RedisStatus,
    SenderInfo,
    SendersPage,
    Status,
)
from tailrace.client.moderation import ChannelInfo
from tailrace.client.publishing import Draft, Published
from tailrace.client.senders import Ban
from tailrace.client.tokens import sign_token
from tailrace.client.webhooks import WebhookInfo, verify_webhook

__all__ = [
    "AsyncClient",
    "AsyncSubscription",
    "BadWebhook",
    "Ban",
    "ChannelInfo",
    "ChannelsPage",
    "Client",
    "Deleted",
    "Draft",
    "Edited",
    "Event",
    "Explanation",
    "FirehosePage",
    "Gap",
    "Hidden",
    "ListedChannel",
    "ListedSender",
    "Member",
    "Message",
    "Occupied",
    "Page",
    "Presence",
    "ProcessStatus",
    "Published",
    "RedisStatus",
    "Refused",
    "Retracted",
    "SenderInfo",
    "SendersPage",
    "Signal",
    "Status",
    "Subscribed",
    "Subscription",
    "TailraceError",
    "Unavailable",
    "Vacated",
    "WebhookInfo",
    "sign_token",
    "verify_webhook",
]
