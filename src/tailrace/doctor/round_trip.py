"""One message from the writer through Redis to a subscriber on an edge, and then retracted."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass

from tailrace import AsyncClient, Message, Refused, TailraceError
from tailrace.doctor.findings import Finding

CHANNEL = "tailrace:doctor"
_FIXES = {
    ("writer", "unauthorized"): "set TAILRACE_API_KEY to the writer's key",
    ("writer", "forbidden"): "set TAILRACE_API_KEY to the writer's API key, which is not its edge key",
    ("writer", "no_rule"): f'add the rule [[channels]] match = "{CHANNEL}", keep_for = "1m" to every '
    "server's config, or give --channel an unused name that a rule matches",
    ("writer", "bad_channel"): "give --channel a valid name",
    ("writer", "storage_full"): "raise Redis's maxmemory, or erase channels",
    ("edge", "no_rule"): "give the edges the writer's config, and restart them",
    **{
        (
            "edge",
            code,
        ): "set TAILRACE_TOKEN_SECRET to the edge's, or TAILRACE_TOKEN to a token for the channel"
        for code in ("unauthorized", "forbidden", "token_expired")
    },
}
_UNHEARD = "give this edge the writer's --redis and --prefix, and switch off buffering in any proxy before it"


class _Stop(Exception):
    def __init__(self, finding: Finding) -> None:
        self.finding = finding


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
        found: list[Finding] = []
        try:
            async with self._client(writer=self.writer, api_key=self.api_key) as writer:
                with self._blaming("writer"):
                    await self._require_unused(writer)
                for edge in self.edges:
                    found += await self._through(writer, edge)
        except _Stop as stop:
            found.append(stop.finding)
        return found

    def _client(self, **server: str | None) -> AsyncClient:
        return AsyncClient(**server, retry_for=self.retry_for, timeout=self.timeout)

    async def _require_unused(self, writer: AsyncClient) -> None:
        """Subscribers would get our message, and a full channel would drop its oldest for it."""
        info = await writer.channel_info(self.channel)
        if self.channel != CHANNEL and (info.messages or info.subscribers):
            found = f"{self.channel} has messages or subscribers, so nothing was sent"
            raise _Stop(Finding("channel", "fail", found, "give --channel a name that is not in use"))

    async def _through(self, writer: AsyncClient, edge: str) -> list[Finding]:
        found, sent = [], None
        try:
            async with AsyncExitStack() as cleanup:
                with self._blaming("edge"):
                    client = await cleanup.enter_async_context(self._client(edge=edge, token=self.token))
                    async with asyncio.timeout(self.retry_for + self.timeout):
                        events = await cleanup.enter_async_context(client.subscribe(self.channel))
                began = time.monotonic()
                with self._blaming("writer"):
                    sent = await writer.publish(self.channel, "a test by tailrace doctor", event="doctor")
                with self._blaming("edge"):
                    async with asyncio.timeout(self.timeout):
                        async for event in events:
                            if isinstance(event, Message) and event.id == sent.id:
                                break
                took = (time.monotonic() - began) * 1000
                found.append(Finding("delivery", "ok", f"through {edge} in {took:.0f} ms"))
        except _Stop as stop:
            found.append(stop.finding)
        finally:
            if sent is not None:
                found += await self._retract(writer, sent.id)
        return found

    async def _retract(self, writer: AsyncClient, id: str) -> list[Finding]:
        try:
            await writer.retract(self.channel, id)
        except TailraceError as error:
            if not (isinstance(error, Refused) and error.code == "not_found"):  # its rule was quicker
                fix = f"send the writer DELETE /v1/history?channel=CHANNEL&id={id}"
                return [Finding("clean-up", "warn", f"the message stays in {self.channel}: {error}", fix)]
        return []

    @contextmanager
    def _blaming(self, role: str) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise _Stop(Finding(role, "fail", f"nothing arrived in {self.timeout:g} s", _UNHEARD)) from None
        except TailraceError as error:
            fix = _FIXES.get((role, error.code)) if isinstance(error, Refused) else None
            fix = fix or f"check --{role}, and that the {role} is running and reaches Redis; its log says"
            raise _Stop(Finding(role, "fail", str(error), fix)) from None
