"""`tailrace presence`: who is in a channel now."""

import json

import click

from tailrace.cli.output import Output, inert, json_option
from tailrace.cli.target import Target, with_target


@click.command()
@click.argument("channel")
@json_option
@with_target("writer", "edge")
def presence(target: Target, channel: str, as_json: bool) -> None:
    """Print how many are subscribed to CHANNEL, and up to 100 of their names.

    The channel's rule needs `presence`. It asks the writer if it has the API key, and else an edge, with
    TAILRACE_TOKEN.

    \b
    Examples:
      tailrace presence room:1
      tailrace presence room:1 | jq .count
    """
    with target.client("either") as client:
        state = client.presence(channel)
    output = Output(as_json)
    if not output.for_person:
        output.event(state)
        return
    output.line(f"{state.count} here")
    for member in state.members or ():
        about = "" if member.info is None else json.dumps(member.info, ensure_ascii=False, default=str)
        output.line(inert(f"  {member.sender}  {about}".rstrip()))
