"""`tailrace doctor`: check this host, Redis and a message's whole way, and print the fix for each fault."""

import asyncio
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import click
import msgspec

from tailrace import sign_token
from tailrace.cli.flags import blobs_flag, choice, flag, redis_ca_flag
from tailrace.cli.output import Output, inert, styled
from tailrace.cli.target import Target, reporting_errors, with_target
from tailrace.doctor.findings import Finding
from tailrace.doctor.redis_servers import examine_redis
from tailrace.doctor.round_trip import CHANNEL, RoundTrip
from tailrace.doctor.sleeping import unexamined_sleeping
from tailrace.doctor.stray_blobs import examine_blobs
from tailrace.doctor.system import Host, sending
from tailrace.doctor.webhooks import examine_webhooks
from tailrace.local.folder import API_KEY, TOKEN_SECRET
from tailrace.local.redis_server import dev_redis
from tailrace_shared.blobs.store import Blobs, check_blobs
from tailrace_shared.config.redis_url import check_prefix, parse_address
from tailrace_shared.config.secrets import secret
from tailrace_shared.model.problems import SetupError
from tailrace_shared.streams.diagnosis import Needs

Sections = Iterator[tuple[str, Iterable[Finding]]]

_DEFAULT_REDIS = "redis://127.0.0.1:6379"
_LOOKS = {"ok": ("ok  ", "green"), "warn": ("warn", "yellow"), "fail": ("FAIL", "red")}


@click.command()
@click.option(
    "--connections",
    type=click.IntRange(1, 10**9),
    default=10_000,
    metavar="N",
    help="How many subscribers this host is to hold.",
)
@flag(
    "--workers",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="Edge workers on this host. By default, one for each core.",
)
@flag(
    "--redis",
    metavar="URL",
    help=f"As for the servers. By default that of `tailrace dev`, or else {_DEFAULT_REDIS}.",
)
@redis_ca_flag
@flag("--prefix", default="tailrace", help="As for the servers.")
@flag(
    "--wait-replicas",
    type=click.IntRange(0, 100),
    default=0,
    metavar="N",
    help="As for the writer, which then needs one more command.",
)
@blobs_flag
@click.option(
    "--strays",
    type=click.File("w", lazy=False),
    metavar="FILE",
    help="Write here the path of each blob or object that no writer will delete.",
)
@click.option("--channel", default=CHANNEL, help="An unused channel for the test message.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 3600, min_open=True),
    default=10,
    metavar="SECONDS",
    help="How long to wait for an answer, or for the message.",
)
@click.option(
    "--skip",
    type=choice(["system", "redis", "message"]),
    multiple=True,
    help="Leave these checks out. Repeatable.",
)
@click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default="/",
    help="Read the kernel's settings from the proc folder in this one.",
)
@click.option("--strict", is_flag=True, help="Exit with 1 for warnings too.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each check.")
@with_target("writer", "edge")
def doctor(target: Target, skip: tuple[str, ...], strict: bool, as_json: bool, **flags: Any) -> None:
    """Check this host's limits and what Redis allows, then send a message from the writer to an edge.

    It prints the fix for each fault, and exits with 1 if there is one. It changes no setting, and retracts
    its message.

    \b
    Examples:
      tailrace doctor --connections 1000000
      tailrace doctor --connections 250000 --workers 4 --skip redis --skip message
      tailrace doctor --redis redis://redis:6379 --writer http://writer:8081 --edge https://example.com
    """
    parts = [part(target, flags) for name, part in _PARTS.items() if name not in skip]
    if not parts:
        raise click.UsageError("--skip leaves nothing to check.")
    output, verdicts = Output(as_json), Counter[str]()
    with reporting_errors(SetupError):
        for title, findings in chain(*parts):
            if not as_json:
                output.line(inert(title))
            for finding in findings:
                verdicts[finding.verdict] += 1
                output.line(_as_json(title, finding) if as_json else _as_text(finding, output.for_person))
    if not as_json:
        output.line(f"\n{verdicts['ok']} passed, {verdicts['warn']} warned, {verdicts['fail']} failed.")
    if verdicts["fail"] or (strict and verdicts["warn"]):
        raise SystemExit(1)


def _system(_: Target, flags: dict[str, Any]) -> Sections:
    host = Host(flags["root"], flags["connections"], flags["workers"] or os.cpu_count() or 1)
    title = f"This host, for --connections {host.connections} --workers {host.workers}"
    yield title, [*host.findings(), sending()]


def _redis(target: Target, flags: dict[str, Any]) -> Sections:
    place, prefix = flags["blobs"], check_prefix(flags["prefix"])
    if flags["redis"] or not target.folder.running():
        address = parse_address(flags["redis"] or _DEFAULT_REDIS, flags["redis_ca"])
    elif (own := dev_redis(target.folder)) is not None:
        address, place = own, place or str(target.folder.path / "blobs")
    else:
        found = "not checked: `tailrace dev` has no Redis of its own running"
        yield "Redis", [Finding("connection", "warn", found, "give this command the same --redis")]
        return
    if flags["strays"] and not place:
        raise click.UsageError("--strays needs --blobs.")
    sections = asyncio.run(examine_redis(address, Needs(prefix, flags["wait_replicas"] > 0)))
    yield from sections.items()
    failed = {each.check for findings in sections.values() for each in findings if each.verdict == "fail"}
    if place:
        blobs = Blobs(place := check_blobs(place), prefix)
        yield f"Blobs in {place}", asyncio.run(examine_blobs(address, prefix, blobs, flags["strays"]))
    elif "connection" not in failed and (findings := asyncio.run(unexamined_sleeping(address, prefix))):
        yield "Blobs", findings


def _message(target: Target, flags: dict[str, Any]) -> Sections:
    title, dev = f"A message on {flags['channel']}", target.folder.running()
    writer, api_key = replace(target, edge=None).writer_and_key()  # --edge alone keeps the usual writer
    if writer is None or api_key is None:
        fix = (
            f"give --writer and set {API_KEY}, or run this in the folder of `tailrace dev`; or --skip message"
        )
        yield title, [Finding("writer", "fail", "sending it needs a writer and its API key", fix)]
        return
    edges = dev.edges if dev and not target.edge else [target.edge_address()]
    key = secret(TOKEN_SECRET)
    # A token signed with the folder's secret is sent only to the edges of that `tailrace dev`.
    if not key and dev and {*edges} <= {*dev.edges} and target.folder.secret_file(TOKEN_SECRET).exists():
        key = target.folder.secret(TOKEN_SECRET)
    token = secret("TAILRACE_TOKEN") or (key and sign_token(key, subscribe=flags["channel"], expires_in=300))
    trip = RoundTrip(writer, api_key, edges, token, flags["channel"], target.retry_for, flags["timeout"])
    yield title, (findings := asyncio.run(trip.findings()))
    writer_answers = all(each.check != "writer" for each in findings)
    if writer_answers and (webhooks := examine_webhooks(writer, api_key, flags["timeout"])):
        yield "Webhooks", webhooks


_PARTS = {"system": _system, "redis": _redis, "message": _message}


def _as_json(title: str, finding: Finding) -> str:
    return inert(msgspec.json.encode({"subject": title, **msgspec.structs.asdict(finding)}).decode())


def _as_text(finding: Finding, for_person: bool) -> str:
    word, colour = _LOOKS[finding.verdict]
    fix = f"\n        fix: {inert(finding.fix)}" if finding.fix else ""
    return f"  {styled(word, colour) if for_person else word}  {finding.check}: {inert(finding.found)}{fix}"
