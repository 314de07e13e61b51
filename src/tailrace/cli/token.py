"""`tailrace token`: sign a token for a client of an edge."""

from pathlib import Path
from typing import Any

import click

from tailrace import sign_token
from tailrace.cli.flags import data_flag, parse_info
from tailrace.cli.target import reporting_errors
from tailrace.local.folder import TOKEN_SECRET, DevFolder
from tailrace_shared.config import values
from tailrace_shared.config.secrets import secret


@click.command()
@click.option("--sub", metavar="NAME", help="Who holds it: the sender of their posts.")
@click.option("--subscribe", multiple=True, metavar="PATTERN", help="Channels it may read. Repeatable.")
@click.option("--publish", multiple=True, metavar="PATTERN", help="Channels it may post to. Repeatable.")
@click.option(
    "--moderate",
    multiple=True,
    metavar="PATTERN",
    help="Channels where it may retract any message. Repeatable.",
)
@click.option("--info", metavar="JSON", help="An object that is shown with each of their posts.")
@click.option("--expires-in", default="1h", metavar="TIME", help="In s, m, h, d or w.")
@data_flag
def token(data_dir: Path, info: str | None, expires_in: str, **claims: Any) -> None:
    """Print a token signed with TAILRACE_TOKEN_SECRET, or else with the secret of `tailrace dev`.

    \b
    Examples:
      tailrace token --subscribe 'room:*'
      tailrace token --sub u17 --publish room:1 --info '{"name": "Amber Heron"}' --expires-in 10m
      tailrace token --sub u1 --moderate 'comments:*'
    """
    if not (claims["subscribe"] or claims["publish"] or claims["moderate"]):
        raise click.UsageError(
            "Say what it allows, with --moderate, --subscribe or --publish: '*' is every channel."
        )
    claims |= {"info": parse_info(info), "expires_in": _seconds(expires_in)}
    with reporting_errors():
        signed = sign_token(_secret(DevFolder(data_dir)), **claims)
    click.echo(signed)


def _secret(folder: DevFolder) -> str:
    if given := secret(TOKEN_SECRET):
        return given
    if folder.secret_file(TOKEN_SECRET).exists():
        return folder.secret(TOKEN_SECRET)
    raise click.UsageError(f"Set {TOKEN_SECRET}, or run this in the folder of `tailrace dev`.")


def _seconds(text: str) -> float:
    try:
        return values.duration(f"{text}s" if text.strip().isdecimal() else text) / 1000
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--expires-in") from error
