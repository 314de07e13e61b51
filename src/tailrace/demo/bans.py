"""A moderator's bans. Each covers every thread of the demo, and no other channel."""

from tailrace import AsyncClient
from tailrace.demo.guests import name_of

LONGEST_REASON = 200  # characters
_THREADS = "tailrace-demo:*"


async def listed(tailrace: AsyncClient) -> list[dict[str, str]]:
    return [
        {"sender": each.sender, "name": name_of(each.sender), "reason": each.reason or ""}
        for each in await tailrace.bans()
        if each.match == _THREADS
    ]


async def impose(tailrace: AsyncClient, sender: str, reason: str, *, remove_comments: bool) -> None:
    """The ban comes first, so that no comment is stored behind the removal."""
    await tailrace.ban(sender, match=_THREADS, reason=reason or "No reason was given.")
    if remove_comments:
        await tailrace.retract_all(sender, match=_THREADS)


async def is_banned_elsewhere(tailrace: AsyncClient, sender: str) -> bool:
    """A sender has one ban, and the demo must not replace or lift one that it did not impose."""
    ban = await tailrace.ban_info(sender)
    return ban is not None and ban.match != _THREADS
