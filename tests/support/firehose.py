"""A backend that reads the firehose, and keeps its cursor."""

from .waiting import eventually

KEY = "tailrace:{0}:firehose"  # on a Redis that is not sharded, every channel's


def told(events):
    """Each event in a word or two: a message's data, or else what kind it is."""

    def one(event):
        if event["type"] == "gap":
            missed = "" if event["missed"] is None else f" {event['missed']}"
            return f"{'gap' if event['channel'] else 'lost'}: {event['reason']}{missed}"
        if event["type"] == "edited":
            return f"edited: {event['data']}"
        return event["data"] if event["type"] == "message" else event["type"]

    return [one(event) for event in events]


class Backend:
    """`query` goes with every request."""

    def __init__(self, writer, cursor=None, **query):
        self.writer, self.cursor, self.query = writer, cursor, query

    @classmethod
    async def from_now(cls, writer, **query):
        backend = cls(writer, **query)
        assert await backend.page(timeout=25) == []
        return backend

    async def ask(self, **query):
        query = {"timeout": 0, **({"after": self.cursor} if self.cursor else {}), **self.query, **query}
        return await self.writer.request("GET", "/v1/firehose", params=query)

    async def page(self, **query):
        """One page's events. It asks again while Redis is away."""

        async def answered():
            response = await self.ask(**query)
            return response.status_code != 503 and response

        response = await eventually(answered, "the firehose to answer")
        assert response.status_code == 200, response.text
        self.cursor = response.json()["cursor"]
        return response.json()["events"]

    async def pages(self, **query):
        """Every page that has events, until the cursor stands still."""
        pages, before = [], None
        while before != self.cursor:
            before = self.cursor
            pages.append(await self.page(**query))
        return list(filter(None, pages))

    async def rest(self, **query):
        return [event for page in await self.pages(**query) for event in page]
