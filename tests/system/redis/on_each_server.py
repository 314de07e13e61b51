"""`python -m tests.system.redis.on_each_server PYTEST_ARGUMENTS` runs pytest on Redis 8 and on Valkey."""

import os
import subprocess
import sys

from tailrace.local.programs import ProgramMissing, fetch_program

SERVERS = {"redis-server": "redis-server 8.*", "valkey-server": "valkey-server"}


def main():
    failed = []
    for name, spec in SERVERS.items():
        try:
            program = fetch_program(name, spec)
        except ProgramMissing as missing:
            return str(missing)
        subprocess.run([program, "--version"], check=True)
        environment = os.environ | {"TAILRACE_TEST_REDIS_SERVER": str(program)}
        if subprocess.run([sys.executable, "-m", "pytest", *sys.argv[1:]], env=environment).returncode:
            failed.append(spec)
    return f"Tests failed on: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
