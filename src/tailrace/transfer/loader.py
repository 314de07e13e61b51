"""Sending items to the writer in order, a batch at a time, with an exact account of what was stored."""

from collections.abc import Iterable

from tailrace import Client, Refused, Unavailable

from .items import Item
from .outcomes import Outcomes
from .text import BadInput

BATCH_RECORDS, BATCH_BYTES = 500, 512 * 1024
_LARGE = 16 * 1024  # the writer may refuse a larger record, so it ends its batch and none overtakes it


class Loader:
    """Stops at bad input, or after the first batch in which anything is refused."""

    def __init__(self, client: Client, outcomes: Outcomes) -> None:
        self.last: Item | None = None  # each record up to this one is in `outcomes` or in `refused`
        self.refused: list[tuple[Item, Refused]] = []
        self.unsure: list[Item] = []  # sent, with no answer
        self.bad_input: BadInput | None = None
        self.outcomes = outcomes
        self._client = client

    def load(self, items: Iterable[Item]) -> None:
        batch: list[Item] = []
        size = 0
        try:
            for item in items:
                batch.append(item)
                size += len(item.json)
                # The first record goes alone: if it is refused, correcting it changes every other key.
                full = len(batch) >= BATCH_RECORDS or size >= BATCH_BYTES
                if full or len(item.json) > _LARGE or self.last is None:
                    self._send(batch)
                    batch, size = [], 0
                    if self.refused:
                        break
        except BadInput as error:
            self.bad_input = error
        self._send(batch)
        self.outcomes.check(self._client)

    def _send(self, batch: list[Item]) -> None:
        if not batch or self.refused:
            return
        self.unsure = batch
        try:
            # Not `publish_batch`, which rebuilds values: numbers must keep every digit.
            results = self._client.publish_encoded(b"\n".join(item.json for item in batch))
        except Refused as refusal:
            self.unsure = []
            if refusal.code != "too_large":
                raise
            if len(batch) > 1:
                self._send(batch[: len(batch) // 2])
                self._send(batch[len(batch) // 2 :])
                return
            results = [refusal]
        if len(results) != len(batch):
            raise Unavailable(f"the writer answered for {len(results)} records of {len(batch)}")
        for item, result in zip(batch, results, strict=True):
            if isinstance(result, Refused):
                self.refused.append((item, result))
            else:
                self.outcomes.add(result)
        self.last, self.unsure = batch[-1], []
