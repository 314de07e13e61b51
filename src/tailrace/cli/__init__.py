"""The `tailrace` command: a table of subcommands, each imported only when it is asked for."""

import signal
from importlib import import_module
from keyword import iskeyword
from typing import Any

import click

from tailrace_shared.model.problems import SetupError

# Under its heading in --help, each command's module in this package, and its line there.
_SECTIONS = {
    "Servers": {
        "dev": ("dev", "Run Redis, a writer, two edges and the demo on this machine."),
        "edge": ("serve", "Hold subscribers, and deliver to them."),
        "writer": ("serve", "Take publishes, and append them to Redis."),
        "check": ("check", "Check a config file, and say what it would do."),
        "doctor": ("doctor", "Check this host, Redis and delivery, and print the fixes."),
    },
    "Messages": {
        "publish": ("publish", "Publish a message, or a file of them."),
        "edit": ("publish", "Replace a message's body."),
        "tail": ("tail", "Follow channels as messages arrive."),
        "signal": ("publish", "Tell a channel's subscribers something, and store nothing."),
        "presence": ("presence", "Show who is subscribed to a channel."),
        "history": ("history", "Print a channel's stored messages, or one by its ID."),
        "counts": ("history", "Count channels' messages."),
        "firehose": ("firehose", "Follow every channel whose rule has firehose = true."),
        "webhooks": ("firehose", "Show how far webhooks have got, or skip or rewind one."),
        "token": ("token", "Sign a token for subscribing, posting or moderating."),
    },
    "Looking inside": {
        "status": ("inside", "Show every edge and writer, and Redis's memory."),
        "channels": ("inside", "List or search the stored channels."),
        "senders": ("inside", "List the connected senders, or show one."),
        "rule": ("inside", "Show a channel's rule on a running writer, and why."),
        "hidden": ("inside", "Show what shortened rules are about to delete."),
    },
    "Moderating": {
        "retract": ("moderation", "Take back messages, by ID or all of a sender's."),
        "erase": ("moderation", "Remove a channel's whole history."),
        "lock": ("moderation", "Close a channel to clients' posts and edits."),
        "unlock": ("moderation", "Open it again."),
        "messages": ("senders", "Print all of a sender's messages."),
        "ban": ("senders", "Refuse a sender's posts and edits."),
        "unban": ("senders", "Lift a ban."),
        "bans": ("senders", "List the bans, or show one."),
        "revoke": ("senders", "End the tokens that a sender holds."),
    },
    "Moving and storage": {
        "export": ("transfer", "Write channels, with their IDs, to a file."),
        "import": ("transfer", "Read an export, or Disqus's or WordPress's, into Redis."),
        "migrate": ("migrate", "Make a config from an nginx.conf for Nchan or push stream."),
        "trim": ("trim", "Delete now what a shortened rule hides."),
        "rebuild": ("rebuild", "Bring sleeping channels back into a Redis that lost them."),
    },
}
_COMMANDS = {name: command for section in _SECTIONS.values() for name, command in section.items()}


class _LazyGroup(click.Group):
    """Holds only names and summaries, and imports a command to run it, so that each starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for heading, commands in _SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in commands.items()])

    def resolve_command(self, ctx: click.Context, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if name in ("edge", "writer"):  # a SIGHUP during start-up waits, and is then a reload
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
        if name:
            module = import_module(f"{__name__}.{_COMMANDS[name][0]}")
            command = getattr(module, name + "_" * iskeyword(name))
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SetupError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    "tailrace",
    cls=_LazyGroup,
    commands=[click.Command(name, short_help=summary) for name, (_, summary) in _COMMANDS.items()],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="tailrace", message="tailrace %(version)s")
def main() -> None:
    """Realtime pub/sub with history: every message once and in order, or an explicit gap.

    Start with `tailrace dev`, which runs everything on this machine and prints what to try next.
    """
