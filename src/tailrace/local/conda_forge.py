"""A script that installs one conda-forge package into a folder: `python -m … SPEC PREFIX`.

It runs as a process of its own so that it can be interrupted, and so that py-rattler's threads and memory
do not stay with the caller. Progress goes to stderr, and the cause of a failure to stdout.
"""

import asyncio
import os
import signal
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def _install(spec: str, prefix: Path) -> None:
    downloads = prefix.parent.parent / "downloads"
    records = await solve(
        ["conda-forge"],
        [spec],
        gateway=Gateway(cache_dir=downloads / "index", show_progress=True),
        virtual_packages=VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"Downloading {len(records)} packages, {megabytes:.0f} MB ...", file=sys.stderr, flush=True)
    await install(records, prefix, cache_dir=downloads / "packages", execute_link_scripts=False)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        asyncio.run(_install(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:  # py-rattler's errors share no base class
        print(error, flush=True)
        os._exit(1)
    os._exit(0)  # not sys.exit: py-rattler's threads are still running, and must not meet Python's shutdown
