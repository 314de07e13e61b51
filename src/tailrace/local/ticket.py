"""The ticket in the console's link, and its way from `tailrace dev` to the writer that it starts."""

import os
import secrets

from tailrace.local.ports import HOST

_VARIABLE = "TAILRACE_DEV_TICKET"  # not a flag, which any user could read in `ps`


def issue_ticket(environment: dict[str, str]) -> tuple[str, dict[str, str]]:
    """A ticket for this run, and the environment in which a child of ours honours it."""
    ticket = secrets.token_hex(16)
    return ticket, environment | {_VARIABLE: f"{os.getpid()}:{ticket}"}


def received_ticket(host: str) -> bytes | None:
    """Only a writer on loopback whose parent issued it has one, so a copied variable opens nothing."""
    issuer, _, ticket = os.environ.get(_VARIABLE, "").partition(":")
    return ticket.encode() if ticket and host == HOST and issuer == str(os.getppid()) else None
