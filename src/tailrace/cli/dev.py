"""`tailrace dev`: its flags, and what it tells the user. `tailrace.local` does the work."""

import os
import shlex
import shutil
import sys
import sysconfig
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from tailrace.cli.flags import LOG_LEVEL, Decorator, data_flag
from tailrace.local.folder import API_KEY, DEFAULT_FOLDER, DEFAULT_STACK, DevFolder
from tailrace.local.stack import DevOptions, Plan, plan_stack
from tailrace.local.supervisor import supervise
from tailrace_shared.config.rules import Rules
from tailrace_shared.config.watching import Source, Watcher
from tailrace_shared.telemetry.logs import configure_logs


def _port_option(*names: str, default: int | list[int], help: str = "0 is any free port.") -> Decorator:
    port, many = click.IntRange(0, 65535), isinstance(default, list)
    return click.option(*names, type=port, metavar="PORT", default=default, multiple=many, help=help)


@click.command()
@data_flag
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Channel rules. By default tailrace.toml in the folder, which lets anyone subscribe to anything.",
)
@click.option("--redis", metavar="URL", help="Use this Redis, and start none.")
@_port_option("--demo-port", default=8000)
@click.option("--no-demo", is_flag=True, help="Serve no demo page, and add no rule for its channels.")
@_port_option(
    "--edge-port",
    "edge_ports",
    default=DEFAULT_STACK.edge_ports,
    help="Once for each edge; 0 is any free port.",
)
@_port_option("--writer-port", default=DEFAULT_STACK.writer_port)
@_port_option("--redis-port", default=0)
@click.option("--log-level", type=LOG_LEVEL, default="warning", help="Of the writer and the edges.")
def dev(data_dir: Path, config: Path | None, **flags: Any) -> None:
    """Run Redis, a writer, two edges, the console and the demo page on loopback, until Ctrl-C.

    Messages, rules and generated secrets stay in the folder for the next run. A process that dies is started
    again, and a change to the rules applies as you save it. Redis comes from --redis,
    else from PATH, else once from conda-forge.

    \b
    Examples:
      tailrace dev
      tailrace dev --demo-port 9000 --edge-port 9080 --edge-port 9082 --writer-port 9081
      tailrace dev --redis redis://127.0.0.1:6379 --config rules.toml
    """
    folder, options = DevFolder(data_dir), DevOptions(**flags)
    if options.redis is not None and options.redis_port:
        raise click.UsageError("--redis-port is for the Redis that is started when there is no --redis.")
    try:
        with folder.hold():
            rules = config or folder.rules(_report, own_redis=options.redis is None)
            settings = (source := Source(rules)).load()
            channel = _example_channel(settings.rules)
            plan = plan_stack(folder, rules, options, _report)

            def on_ready() -> None:
                folder.announce(plan.stack)
                click.echo(_welcome(plan, folder, rules, channel))

            configure_logs("console", "info")
            supervise(plan.stages, on_ready, _report, partial(_must_reload, Watcher(source, settings), plan))
    except OSError as error:
        raise click.ClickException(str(error)) from error
    _report("Stopped.")


def _must_reload(watcher: Watcher, plan: Plan, asked: bool) -> bool:
    """The servers watch the file that they load. If that is a copy, the user's own is watched here."""
    if plan.copy_rules is None:
        return asked
    if watcher.look(asked) and not watcher.reloads.faults:
        with suppress(OSError, ValueError, LookupError):  # it has changed again, and will be read again
            plan.copy_rules()
    return asked


def _report(text: str) -> None:
    # The terminal may be gone. Python would try a buffered write again at exit, and fail there.
    with suppress(OSError):
        os.write(sys.stderr.fileno(), os.fsencode(text + "\n"))


def _example_channel(rules: Rules) -> str:
    """The channel for the welcome's commands: one that needs no token, if the rules have one."""
    rule = next((rule for rule in rules.all if rule.subscribe == "anyone"), rules.all[0])
    return rule.match.replace("*", "news")


def _welcome(plan: Plan, folder: DevFolder, rules: Path, channel: str) -> str:
    name, path = shlex.quote(channel), quote(channel, safe=":")
    stack, tailrace = plan.stack, _own_command()
    data = "" if folder.path == DEFAULT_FOLDER else f" --data {shlex.quote(str(folder.path))}"
    if stack.key_in_folder:
        key = f"$(cat {shlex.quote(str(folder.secret_file(API_KEY)))})"
    elif os.environ.get(API_KEY):
        key = f"${{{API_KEY}%%,*}}"  # the first of a list
    elif os.environ.get(f"{API_KEY}_FILE"):
        key = f'$(cut -d, -f1 "${API_KEY}_FILE")'
    else:
        key = f'$(cut -d, -f1 "$TAILRACE_SECRETS_DIR/{API_KEY}")'
    demo = f"  demo    {click.style(plan.demo, bold=True)}  (open it in two tabs)\n" if plan.demo else ""
    return f"""
{click.style("Tailrace is running.", bold=True)} Ctrl-C stops it.

{demo}  console {plan.console}
  edges   {"  ".join(stack.edges)}
  writer  {stack.writer}
  Redis   {plan.redis}
  rules   {rules}

In another terminal, in this folder, subscribe:

  {tailrace} tail {name} --last 10{data}
  curl -N '{stack.edges[-1]}/v1/sse/{path}?last=10'

and in a third, publish:

  {tailrace} publish {name} 'Hello'{data}
  curl {stack.writer}/v1/publish/{path} -H "Authorization: Bearer {key}" -d '{{"text": "Hello"}}'
"""


def _own_command() -> str:
    """How to run this installation from another terminal, where no virtual environment is active."""
    script = Path(sysconfig.get_path("scripts"), "tailrace")
    if not script.exists():
        return shlex.join([sys.executable, "-m", "tailrace"])
    on_path = shutil.which("tailrace")
    if on_path and script.samefile(on_path) and "VIRTUAL_ENV" not in os.environ:
        return "tailrace"
    return shlex.quote(str(script.relative_to(Path.cwd()) if script.is_relative_to(Path.cwd()) else script))
