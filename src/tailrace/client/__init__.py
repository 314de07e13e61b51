"""The Python client, whose public names are those that `tailrace` exports.

Only `blocking` and `asynchronous` do I/O. The other modules decide, for both, what to send, what an answer
means and when to try again. A method that sends one request is written once, as a function of `publishing`,
`history` or `moderation` that returns a `Call`.
"""

from tailrace.client.asynchronous import AsyncClient, AsyncSubscription
from tailrace.client.blocking import Client, Subscription
from tailrace.client.errors import Refused, TailraceError, Unavailable
from tailrace.client.events import Deleted, Event, Gap, Message, Retracted, Subscribed
from tailrace.client.history import Page
from tailrace.client.moderation import ChannelInfo
from tailrace.client.publishing import Draft, Published
from tailrace.client.tokens import sign_token

__all__ = [
    "AsyncClient",
    "AsyncSubscription",
    "ChannelInfo",
    "Client",
    "Deleted",
    "Draft",
    "Event",
    "Gap",
    "Message",
    "Page",
    "Published",
    "Refused",
    "Retracted",
    "Subscribed",
    "Subscription",
    "TailraceError",
    "Unavailable",
    "sign_token",
]
