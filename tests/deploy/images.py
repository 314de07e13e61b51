"""Stand-ins for images: ours from the Dockerfile's own steps, and others' from the same programs."""

import json
import os
import shutil
import sys
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from tests.support import CHECKOUT, clean_environment, require

from .programs import fetched, output_of


class Image(NamedTuple):
    programs: Path
    entrypoint: tuple = ()
    user: int = 0


def stand_in(name):
    """The programs of the image `name`. For `tailrace`, ours in this environment, to save a build."""
    match name.split(":"):
        case ["redis", version]:
            return Image(fetched("redis-server", f"redis-server {version}.*").parent)
        case ["nginx", _]:
            return Image(require("nginx").parent)
        case ["tailrace"]:
            return Image(Path(sys.executable).parent, ("tailrace",), 10001)
    raise LookupError(name)


class Dockerfile:
    """Follows the Dockerfile's steps in a folder, which all of its stages share."""

    def __init__(self, folder):
        self._folder, self._context = folder, _context(folder / "context")
        self._stages, self._done = {}, set()
        for line in (CHECKOUT / "Dockerfile").read_text().splitlines():
            word, _, rest = line.replace("/opt/", f"{folder}/opt/").partition(" ")
            if word == "FROM":
                base, _, name = rest.split()
                stage = self._stages[name] = dict(self._stages.get(base) or {"base": base, "steps": ()})
            elif word in ("WORKDIR", "USER", "ENTRYPOINT", "ENV"):
                stage[word] = rest
            elif word in ("COPY", "RUN"):
                stage["steps"] += ((word, rest, folder / stage.get("WORKDIR", "/").lstrip("/")),)
            else:
                assert word in ("", "#", "EXPOSE", "CMD"), line

    def build(self, target):
        self._run(stage := self._stages[target])
        programs = stage["ENV"].removeprefix("PATH=").split(":")[0]
        return Image(Path(programs), tuple(json.loads(stage["ENTRYPOINT"])), int(stage["USER"].split(":")[0]))

    def _run(self, stage):
        for word, rest, cwd in (step for step in stage["steps"] if step not in self._done):
            cwd.mkdir(exist_ok=True)
            if word == "RUN":
                path = f"{self._python(stage['base'])}:{os.defpath}"
                output_of(
                    "sh", "-c", rest, cwd=cwd, env=clean_environment({"PATH": path, "PYTHONPATH": None})
                )
            elif rest.startswith("--from="):
                source, path, target = rest.removeprefix("--from=").split()
                self._run(self._stages[source])
                assert path == target and Path(path).exists()
            else:
                *sources, target = rest.split()
                for source in (self._context / name for name in sources):
                    (shutil.copytree if source.is_dir() else shutil.copy)(source, cwd / target)
            self._done.add((word, rest, cwd))

    def _python(self, base):
        """The programs of a base image: that version of Python, with pip alone."""
        version = base.removeprefix("python:").removesuffix("-slim")
        if not (venv := self._folder / f"python{version}").exists():
            python = output_of(sys.executable, CHECKOUT / ".ci/find-python", version).strip()
            output_of(python, "-m", "venv", venv)
        return venv / "bin"


def _context(folder):
    """The files that .dockerignore lets through."""
    everything, *rules = [line for line in (CHECKOUT / ".dockerignore").read_text().split("\n") if line][1:]
    assert everything == "*"
    unwanted = [rule.removeprefix("**/") for rule in rules if not rule.startswith("!")]

    def ignored(parent, names):
        if Path(parent) == CHECKOUT:
            return [name for name in names if f"!{name}" not in rules]
        return [name for name in names if any(fnmatch(name, pattern) for pattern in unwanted)]

    return shutil.copytree(CHECKOUT, folder, ignore=ignored)
