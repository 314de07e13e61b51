"""A webhook's receiver, and its table in the config."""

import threading

from standardwebhooks import Webhook

from .guards import HOOK_SECRET
from .site import Site
from .waiting import eventually

HOOK_ENV = {"TAILRACE_HOOK_SECRET": HOOK_SECRET}


def webhook(name, url, match="*"):
    return f'\n[[webhooks]]\nname = "{name}"\nurl = "{url}"\nmatch = "{match}"\n'


class Receiver(Site):
    """Answers with `reply`, once `open` is set. `accepted` holds the calls that got a 2xx."""

    def __init__(self):
        super().__init__(self._answer)
        self.reply = (204, b"")
        self.open = threading.Event()
        self.open.set()
        self.accepted = []

    def __exit__(self, *_):
        self.open.set()
        super().__exit__()

    def _answer(self, call):
        self.open.wait()
        reply = self.reply
        if reply[0] and 200 <= reply[0] < 300:
            self.accepted.append(call)
        return reply

    def events(self):
        """What a site has that checks signatures, and drops a request whose ID it has seen."""
        calls = {}
        for call in list(self.accepted):
            calls.setdefault(call.headers["webhook-id"], call)
        verify = Webhook(HOOK_SECRET).verify
        return [event for call in calls.values() for event in verify(call.body, call.headers)["events"]]

    def data(self):
        return [event["data"] for event in self.events() if event["type"] == "message"]

    async def hears(self, data):
        await eventually(lambda: data in self.data(), f"the webhook to deliver {data!r}")

    async def next_call(self, after=None):
        """The call that follows the first `after`, or those made so far."""
        after = len(self.calls) if after is None else after
        await eventually(lambda: len(self.calls) > after, "the webhook to be called")
        return self.calls[after]


async def state(writer, name="site"):
    response = await writer.request("GET", f"/v1/webhooks/{name}")
    assert response.status_code == 200, response.text
    return response.json()


async def state_when(writer, condition, what, name="site"):
    async def met():
        return condition(found := await state(writer, name)) and found

    return await eventually(met, what)


async def caught_up(writer, name="site"):
    return await state_when(writer, lambda found: found["lag"] == 0, "the webhook to catch up", name)


async def move(writer, cursor, name="site"):
    response = await writer.request("PUT", f"/v1/webhooks/{name}", json={"cursor": cursor})
    assert response.status_code == 204, response.text
