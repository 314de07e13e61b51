"""One message from the writer through Redis to a subscriber on an edge, and then retracted."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

from tailrace import AsyncClient, Message, Refused, TailraceError
from tailrace.doctor.findings import Finding

CHANNEL = "tailrace:doctor"
_TOKEN_FIX = "set TAILRACE_TOKEN_SECRET to the edge's, or TAILRACE_TOKEN to a token for the channel"
_FIXES = {
    ("writer", "unauthorized"): "set TAILRACE_API_KEY to the writer's key",
    ("writer", "forbidden"): "set TAILRACE_API_KEY to the writer's API key, which is not its edge key",
    ("writer", "no_rule"): f'add the rule [[channels]] match = "{CHANNEL}", keep_for = "1m" to every '
    "server's config, or give --channel an unused name that a rule matches",
    ("writer", "bad_channel"): "give --channel a valid name",
    ("writer", "storage_full"): "raise Redis's maxmemory, or erase channels",
    ("edge", "no_rule"): "give the edges the writer's config, and restart them",
    **{("edge", code): _TOKEN_FIX for code in ("unauthorized", "forbidden", "token_expired")},
}
_UNHEARD = "give this edge the writer's --redis and --prefix, and switch off buffering in any proxy before it"


@dataclass(frozen=True)
class RoundTrip:
    writer: str
    api_key: str
    edges: Sequence[str]
    token: str | None
    channel: str
    retry_for: float
    timeout: float

    async def findings(self) -> list[Finding]:
        async with self._client(writer=self.writer, api_key=self.api_key) as writer:
            try:
                info = await writer.channel_info(self.channel)
            except TailraceError as error:
                return [_fault("writer", error)]
            # Subscribers would get the test message, and a full channel would drop its oldest for it.
            if self.channel != CHANNEL and (info.messages or info.subscribers):
                found = f"{self.channel} has messages or subscribers, so nothing was sent"
                return [Finding("channel", "fail", found, "give --channel a name that is not in use")]
            return [finding for edge in self.edges for finding in await self._through(writer, edge)]

    def _client(self, **server: str | None) -> AsyncClient:
        return AsyncClient(**server, retry_for=self.retry_for, timeout=self.timeout)

    async def _through(self, writer: AsyncClient, edge: str) -> list[Finding]:
        sent, blamed = None, "edge"
        try:
            async with (
                self._client(edge=edge, token=self.token) as client,
                asyncio.timeout(self.retry_for + self.timeout) as subscribing,
                client.subscribe(self.channel) as events,
            ):
                subscribing.reschedule(None)
                began, blamed = time.monotonic(), "writer"
                sent = await writer.publish(self.channel, "a test by tailrace doctor", event="doctor")
                blamed = "edge"
                async with asyncio.timeout(self.timeout):
                    async for event in events:
                        if isinstance(event, Message) and event.id == sent.id:
                            break
                took = (time.monotonic() - began) * 1000
                finding = Finding("delivery", "ok", f"through {edge} in {took:.0f} ms")
        except TimeoutError:
            finding = Finding(blamed, "fail", f"nothing arrived in {self.timeout:g} s", _UNHEARD)
        except TailraceError as error:
            finding = _fault(blamed, error)
        finally:
            leftovers = [] if sent is None else await self._retract(writer, sent.id)
        return [finding, *leftovers]

    async def _retract(self, writer: AsyncClient, id: str) -> list[Finding]:
        try:
            await writer.retract(self.channel, id)
        except TailraceError as error:
            if not (isinstance(error, Refused) and error.code == "not_found"):  # or it has expired already
                fix = f"send the writer DELETE /v1/history?channel=CHANNEL&id={id}"
                return [Finding("clean-up", "warn", f"the message stays in {self.channel}: {error}", fix)]
        return []


def _fault(role: str, error: TailraceError) -> Finding:
    fix = _FIXES.get((role, error.code)) if isinstance(error, Refused) else None
    fix = fix or f"check --{role}, and that the {role} is running and reaches Redis; its log says"
    return Finding(role, "fail", str(error), fix)
