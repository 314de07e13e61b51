"""conda-forge's builds of the programs that these tests run."""

import subprocess

from tailrace.local.programs import ProgramMissing, fetch_program
from tests.support.programs import unavailable

_PACKAGES = {
    "docker-compose": "docker-compose",
    "etcd": "etcd",
    "kubectl": "kubernetes-client 1.34.*",
    "kustomize": "kustomize",
    "traefik": "traefik 3.*",
}


def fetched(name, spec=None):
    try:
        return fetch_program(name, spec or _PACKAGES[name])
    except ProgramMissing as missing:
        return unavailable(str(missing))


def output_of(*command, **options):
    """The output of a command that must succeed."""
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout
