"""The `tailrace` command: a table of subcommands, each imported only when it is asked for."""

from importlib import import_module
from keyword import iskeyword
from typing import Any

import click

from tailrace_shared.model.problems import SetupError

# Name -> the module of this package that defines a click command of that name, in --help's order.
_COMMANDS = {
    "dev": "dev",
    "edge": "serve",
    "writer": "serve",
    "publish": "publish",
    "tail": "tail",
    "history": "history",
    "export": "transfer",
    "import": "transfer",
    "trim": "trim",
    "token": "token",
    "doctor": "doctor",
}


class _LazyGroup(click.Group):
    """Keeps `tailrace publish` from paying for the servers' imports."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"{__name__}.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name + "_" * iskeyword(cmd_name))
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SetupError as error:
            raise click.ClickException(str(error)) from None


@click.group("tailrace", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tailrace", message="tailrace %(version)s")
def main() -> None:
    """Realtime pub/sub with history: every message once and in order, or an explicit gap.

    Start with `tailrace dev`, which runs everything on this machine and prints what to try next.
    """
