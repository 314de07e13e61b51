"""Reading an endless response up to a marker."""


class Body:
    """Gives the bytes as they were sent, or with `text` the decoded text."""

    def __init__(self, response, *, text=False):
        self.headers = response.headers
        self._chunks, self._unread = (response.aiter_text(), "") if text else (response.aiter_raw(), b"")

    async def until(self, marker):
        while marker not in self._unread:
            self._unread += await anext(self._chunks)
        before, _, self._unread = self._unread.partition(marker)
        return before + marker

    async def rest(self):
        async for chunk in self._chunks:
            self._unread += chunk
        return self._unread
