"""`tailrace migrate`: print a config that does what an nginx config did with Nchan or push stream."""

from pathlib import Path

import click

from tailrace.cli.output import Output, inert
from tailrace.cli.progress import counted
from tailrace.migrate import migration
from tailrace_shared.model.problems import SetupError


@click.command()
@click.argument("nginx_conf", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--ignore",
    multiple=True,
    metavar="NAME|FILE:LINE",
    help="Read the config as if it lacked this directive, because it restricts nothing or the nginx in front "
    "goes on enforcing it. May be repeated.",
)
def migrate(nginx_conf: Path, ignore: tuple[str, ...]) -> None:
    """Print a config with the Nchan and push stream locations of NGINX_CONF, a whole config or a fragment.

    Standard error names each directive that is not carried. If one of them restricts access, its location is
    left out and the exit status is 1.

    \b
    Example:
      tailrace migrate /etc/nginx/nginx.conf > tailrace.toml
    """
    try:
        result = migration.migrate(nginx_conf, ignore)
    except SetupError as error:  # it may quote the config
        raise click.ClickException(inert(str(error))) from None
    for remark in result.remarks:
        click.echo(inert(remark), err=True)
    if not result.carried and not result.left_out:
        raise click.ClickException(inert(f"{nginx_conf} has no location that Nchan or push stream serves."))
    Output(as_json=True).line("\n".join(map(inert, result.config.rstrip("\n").split("\n"))))
    summary = f"Carried {counted(result.carried, 'location')}"
    if result.left_out:
        raise click.ClickException(f"{summary}, and left out {result.left_out} that would have lost a guard.")
    click.echo(f"{summary}.", err=True)
