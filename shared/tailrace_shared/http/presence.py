"""The route that tells who is in a room, which the edge and the writer both serve."""

from tailrace_shared.config.rules import Rule
from tailrace_shared.model import jsontext, presence
from tailrace_shared.model.problems import Problem, quoted
from tailrace_shared.streams.presence.directory import Directory

from .response import Outcome, Response


def answer(directory: Directory, channel: str, rule: Rule, may_list: bool) -> Outcome:
    if rule.presence == "none":
        raise Problem("not_found", f"the rule for the channel {quoted(channel)} has no presence")
    return _read(directory, channel, may_list and rule.presence == "members")


async def _read(directory: Directory, channel: str, listed: bool) -> Response:
    state = await directory.state_of(channel.encode(), presence.MOST_LISTED if listed else 0)
    return Response(200, b"{%b}" % presence.fields(jsontext.encode(channel), state, listed))
