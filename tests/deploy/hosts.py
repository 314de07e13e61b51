"""Containers as local processes, with their own commands, variables, files, user IDs and host names.

Each host has a loopback address, and a private /etc/hosts names the others. Three things are rewritten
in whatever a container is given: mount paths, port numbers, and its own address (0.0.0.0 or 127.0.0.1).
A container with a read-only root can write only to its volumes.
"""

import os
import random
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import httpx

from tests.support import API_KEY, EDGE_KEY, TOKEN_SECRET, Process, Server, bearer, free_port, require
from tests.support.programs import unavailable

from .images import stand_in

SECRETS = {
    "TAILRACE_API_KEY": API_KEY,
    "TAILRACE_EDGE_KEY": EDGE_KEY,
    "TAILRACE_TOKEN_SECRET": TOKEN_SECRET,
    "TAILRACE_REDIS_PASSWORD": 'a "hard" one: it\'s \\n #1 & `ünï`',
}
_PORTS = (5557, 6379, 8080, 8081, 9090, 26379)
_ENTER = """
set -e
mount --bind "$1/hosts" /etc/hosts
mount --bind "$1/nsswitch.conf" /etc/nsswitch.conf
user=$2; IFS=:
for volume in $3; do mount --bind "$volume" "$volume"; done
for sealed in $4; do mount -o remount,bind,ro "$sealed"; done
shift 4
exec unshare --map-user="$user" --map-group="$user" "$@"
"""


class Recipe(NamedTuple):
    """One container, whether from Kubernetes or Compose."""

    host: str
    name: str
    image: str
    entrypoint: list | None
    arguments: list
    env: dict
    mounts: dict  # by path: a file's text, texts by file name, or a Volume
    user: int | None
    ready: list | tuple | None  # a command, or a port and a path
    read_only: bool


class Volume(str):
    """The name of a folder that a host's containers share, and that outlives them."""


class Network(ExitStack):
    """`names` maps every name that resolves to a host. Leaving its `with` block ends all containers."""

    def __init__(self, folder, names, images=None):
        super().__init__()
        if subprocess.run([require("unshare"), "-rm", "true"], capture_output=True).returncode:
            unavailable("unshare cannot make a user namespace here")
        self.folder, self.images, self.processes = folder, images or {}, []
        self.ports = {port: free_port() for port in _PORTS}
        subnet = f"127.{random.SystemRandom().randint(1, 254)}.0"
        hosts = {host: f"{subnet}.{n}" for n, host in enumerate(sorted(set(names.values())), 1)}
        self.addresses = {name: hosts[host] for name, host in names.items()}
        known = self.addresses | {"localhost": "127.0.0.1"}  # for what the test runs beside the containers
        (folder / "hosts").write_text("".join(f"{at} {name}\n" for name, at in known.items()))
        (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")

    def add(self, recipe):
        image = self.images.get(recipe.image) or stand_in(recipe.image)
        self.processes.append(container := Container(self, recipe, image))
        self.callback(container.kill)
        return container

    def volume(self, host, name):
        return self.folder / host / name

    def server(self, name, port):
        return Reached(self.addresses[name], self.ports[port], bearer(API_KEY) if port == 8081 else {})


class Reached(Server):
    """The address of an edge or a writer in a container, in the shape that the tests' clients take."""

    def __init__(self, address, port, headers):
        self.url, self.ws_url, self.headers = f"http://{address}:{port}", f"ws://{address}:{port}", headers


class Container(Process):
    def __init__(self, network, recipe, image):
        self.network, self.recipe, self.address = network, recipe, network.addresses[recipe.host]
        self._changes = {str(port): str(local) for port, local in network.ports.items()}
        self._changes |= {"0.0.0.0": self.address, "127.0.0.1": self.address}
        for path, source in recipe.mounts.items():
            name = source if isinstance(source, Volume) else recipe.name + path.replace("/", "-")
            self._changes[path] = str(network.volume(recipe.host, name))
        self._enter = [require("unshare"), "-rm", "sh", "-c", _ENTER, "sh", network.folder]
        volumes = [
            self._changes[path] for path, source in recipe.mounts.items() if isinstance(source, Volume)
        ]
        sealed = {_mount_point(path) for path in ("/", network.folder, image.programs) if recipe.read_only}
        self._enter += [str(recipe.user or image.user), ":".join(volumes), ":".join(sealed)]
        command = self._localized(recipe.entrypoint) if recipe.entrypoint else image.entrypoint
        env = dict(zip(recipe.env, self._localized(recipe.env.values()), strict=True))
        env |= {"TMPDIR": self._changes.get("/tmp", "/tmp")}
        super().__init__(
            [*self._enter, *command, *self._localized(recipe.arguments)],
            port=None,
            log_path=network.folder / f"{recipe.host}-{recipe.name}.log",
            env=env | {"PATH": f"{image.programs}:{os.defpath}", "HOME": "/nonexistent"},
        )

    def _localized(self, texts):
        words = "|".join(map(re.escape, sorted(self._changes, key=len, reverse=True)))
        pattern = re.compile(rf"(?:(?<![\w/.])|(?<=//))(?:{words})\b")
        return [pattern.sub(lambda found: self._changes[found[0]], text) for text in texts]

    def launch(self):
        for path, source in self.recipe.mounts.items():
            local = self.network.folder / self._changes[path]
            local.parent.mkdir(exist_ok=True)
            if isinstance(source, Volume):
                local.mkdir(exist_ok=True)
            elif isinstance(source, str):
                local.write_text(*self._localized([source]))
            else:
                shutil.rmtree(local, ignore_errors=True)
                local.mkdir()
                for name, text in source.items():
                    (local / name).write_text(*self._localized([text]))
        return super().launch()

    def execute(self, *command):
        return subprocess.run(
            [*self._enter, *self._localized(command)], env=self.env, capture_output=True, text=True
        )

    def get(self, port, path):
        url = f"http://{self.address}:{self.network.ports[port]}{path}"
        return httpx.get(url, trust_env=False, verify=False, timeout=30)

    def is_ready(self):
        """By the container's own probe. A container with no probe is ready once it listens."""
        match self.recipe.ready:
            case list(command):
                return self.execute(*command).returncode == 0
            case (port, path):
                try:
                    return self.get(port, path).status_code == 200
                except httpx.TransportError:
                    return False
        return any(self._listens(port) for port in self.network.ports.values())

    def _listens(self, port):
        with socket.socket() as probe:
            return probe.connect_ex((self.address, port)) == 0


def _mount_point(path):
    path = Path(path).resolve()
    return str(next(each for each in (path, *path.parents) if each.is_mount()))


def start_all(containers):
    for container in (containers := list(containers)):
        container.launch()
    for container in containers:
        container.wait_ready()
