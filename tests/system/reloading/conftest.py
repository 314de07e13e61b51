"""A writer and an edge whose files a test changes."""

import signal

import pytest

from tests.support import Stack
from tests.support.guards import HOOK_SECRET
from tests.support.scraping import Scrape, metered, reaches
from tests.support.tokens import API_KEY, TOKEN_SECRET

OPEN = '[[channels]]\nmatch = "*"\nsubscribe = "anyone"\n'
SECRETS = {"TOKEN_SECRET": TOKEN_SECRET, "API_KEY": API_KEY, "HOOK_SECRET": HOOK_SECRET}


class Reloadable(Stack):
    def __init__(self, folder, *edge_flags, **options):
        env = {}
        for name, secret in SECRETS.items():
            (folder / name).write_text(secret)
            env |= {f"TAILRACE_{name}": None, f"TAILRACE_{name}_FILE": str(folder / name)}
        super().__init__(folder, edges=0, writers=0, config=OPEN, env=env, **options)
        try:
            metered(self.add_writer)
            metered(self.add_edge, *edge_flags)
        except BaseException:
            self.close()
            raise

    def write(self, name, text):
        """By a rename, and so whole."""
        (self.folder / "draft").write_text(text)
        (self.folder / "draft").replace(self.folder / name)

    async def reload(self, config=None, *, result="applied", **secrets):
        """Change the files, send SIGHUP, and wait until both servers have finished."""
        servers = [self.writer, self.edge]
        counts = [Scrape(each)("config_reloads_total", result=result) for each in servers]
        with self.writer.paused(), self.edge.paused():  # or a slow test would let them notice first
            for name, text in ({"tailrace.toml": config} | secrets).items():
                if text is not None:
                    self.write(name, text)
            for server in servers:
                server.send_signal(signal.SIGHUP)
        for server, count in zip(servers, counts, strict=True):
            await reaches(server, lambda now, count=count: now > count, "config_reloads_total", result=result)


@pytest.fixture(scope="module")
def _running(tmp_path_factory):
    with Reloadable(tmp_path_factory.mktemp("reloading")) as stack:
        yield stack


@pytest.fixture
def live(_running):
    """Shared, so a test begins by loading its own config."""
    yield _running
    for server in _running.writer, _running.edge:
        assert "Traceback" not in server.log, server.log
