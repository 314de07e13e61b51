"""The release that users upgrade from, taken from git's history. It runs on this environment's libraries."""

import io
import os
import subprocess
import sys
import tarfile

from tests.support import CHECKOUT, clean_environment
from tests.support.acl import setuser_in
from tests.support.programs import require, unavailable

COMMIT = "b562ef349b8cb58f85b327defdf70866d001b4f0"
_SOURCES = ["src", "shared", "edge", "writer"]  # at that commit
_MANUAL = "docs/redis.md"


class Release:
    """A server whose environment has `env` runs the release's code. `setuser` is its documented ACL."""

    def __init__(self, folder):
        command = [require("git"), "-C", CHECKOUT, "archive", COMMIT, *_SOURCES, _MANUAL]
        done = subprocess.run(command, capture_output=True)
        if done.returncode:
            unavailable(f"needs a git clone with the history back to {COMMIT[:7]}: {done.stderr.decode()}")
        with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                (path := folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.extractfile(member).read())
        self.env = {"PYTHONPATH": os.pathsep.join(str(folder / source) for source in _SOURCES)}
        self.setuser = setuser_in((folder / _MANUAL).read_text())
        for package in "tailrace", "tailrace_shared", "tailrace_edge", "tailrace_writer":
            where = [sys.executable, "-c", f"import {package}; print({package}.__file__)"]
            found = subprocess.check_output(where, env=clean_environment(self.env), text=True)
            assert found.startswith(str(folder)), f"the installed {package} would run, not the release's"
