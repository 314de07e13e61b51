"""Differential tests: one nginx.conf and one set of scripts, against an nginx module and against Tailrace."""

from .answers import ABSENT, Difference, assert_same, load, save
from .client import Client
from .suite import Nginx, Suite, installed_module, migrated

__all__ = [
    "ABSENT",
    "Client",
    "Difference",
    "Nginx",
    "Suite",
    "assert_same",
    "installed_module",
    "load",
    "migrated",
    "save",
]
