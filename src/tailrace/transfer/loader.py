"""Sending drafts to the writer in order, a batch at a time, with an exact account of what was stored."""

from collections.abc import Iterable

from tailrace import Client, Refused, Unavailable

from .items import Draft
from .outcomes import Ledger
from .text import BadInput

BATCH_RECORDS, BATCH_BYTES = 500, 512 * 1024
_LARGE = 16 * 1024  # a record that the writer may find too large ends its batch, so that none overtakes it


class Loader:
    """It stops after the first batch in which anything is refused."""

    def __init__(self, client: Client, ledger: Ledger) -> None:
        self.last: Draft | None = None  # each record up to this one is in the ledger, or in `refused`
        self.refused: list[tuple[Draft, Refused]] = []
        self.unsure: list[Draft] = []  # sent, with no answer
        self._client = client
        self._ledger = ledger

    def load(self, drafts: Iterable[Draft]) -> None:
        batch: list[Draft] = []
        size = 0
        try:
            for draft in drafts:
                batch.append(draft)
                size += len(draft.item)
                # The first goes alone: all keys come from it, so mending it must not change any in use.
                full = len(batch) >= BATCH_RECORDS or size >= BATCH_BYTES
                if full or len(draft.item) > _LARGE or self.last is None:
                    self._send(batch)
                    batch, size = [], 0
                    if self.refused:
                        return
        except BadInput:
            self._send(batch)
            raise
        self._send(batch)

    def _send(self, batch: list[Draft]) -> None:
        if not batch or self.refused:
            return
        self.unsure = batch
        try:
            # Not `publish_batch`, which rebuilds values: numbers must keep every digit.
            results = self._client.publish_encoded(b"\n".join(draft.item for draft in batch))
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
        for draft, result in zip(batch, results, strict=True):
            if isinstance(result, Refused):
                self.refused.append((draft, result))
            else:
                self._ledger.add(result)
        self.last, self.unsure = batch[-1], []
