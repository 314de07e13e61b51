"""Giving one nginx.conf to nginx and to Tailrace, and running the same scripts against each."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from ..launching import run, tailrace
from ..ports import free_port
from ..process import Process
from ..programs import require, unavailable
from ..site import Site
from ..waiting import PATIENCE
from .client import Client

_FRAME = """\
load_module {module};
daemon off;
user {user};
pid nginx.pid;
events {{ worker_connections 1000; }}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    include site.conf;
}}
"""


def installed_module(name):
    """The path of a module that Debian has installed, such as `ngx_nchan_module`."""
    if not (path := Path("/usr/lib/nginx/modules", f"{name}.so")).exists():
        unavailable(f"{path} is not installed")
    return path


def write_conf(folder, conf, module="module.so", port=8080, site="http://127.0.0.1:8081"):
    """`conf` is the inside of `http {}`. In it, @PORT@ is nginx's port and @SITE@ the application's URL."""
    (folder / "site.conf").write_text(conf.replace("@PORT@", str(port)).replace("@SITE@", site))
    # Under root, nginx's worker would become a user who cannot enter the folder.
    user = f"{folder.owner()} {folder.group()}"
    (path := folder / "nginx.conf").write_text(_FRAME.format(module=module, user=user))
    return path


def migrated(folder, conf, **places):
    """What `tailrace migrate` makes of `conf`."""
    done = run(tailrace("migrate", write_conf(folder, conf, **places)))
    assert done.returncode == 0, done.stderr
    return done.stdout


class Nginx(Process):
    """A real nginx with one module. Use it in a `with` block."""

    def __init__(self, folder, conf, module, **places):
        port = free_port()
        path = write_conf(folder, conf, module, port, **places)
        command = [require("nginx"), "-p", folder, "-c", path, "-e", "stderr"]
        super().__init__(command, port=port, log_path=folder / "nginx.log")
        self.url = f"http://127.0.0.1:{port}"


@dataclass
class Suite:
    """The scripts run at the same time against one new server, so each keeps to channels of its own."""

    conf: str
    scripts: Sequence[Callable[[Client], None]]
    writer_paths: str  # matches the start of the targets that an nginx in front would send to the writer
    mask: Callable[[str, str], str]  # from a part's key and text to the text without positions
    application: Callable = lambda _: (404, b"")  # see `Site`
    patience: float = PATIENCE

    def from_nginx(self, folder, module):
        with Site(self.application) as site, Nginx(folder, self.conf, module, site=site.url) as nginx:
            return self._answers(lambda _: nginx.port, site)

    def from_tailrace(self, folder, build_stack, **options):
        """`options` are `Stack`'s. No request carries the API key."""
        with Site(self.application) as site:
            stack = build_stack(config=migrated(folder, self.conf, site=site.url), **options)
            answers = self._answers(
                lambda target: (stack.writer if re.match(self.writer_paths, target) else stack.edge).port,
                site,
            )
        for server in stack.edge, stack.writer:
            if not server.running or "Traceback" in server.log:
                answers[f"{server.log_path.stem}/crashed"] = server.log.partition("Traceback")[2]
        return answers

    def _answers(self, port_of, site):
        def play(script):
            with Client(script.__name__, port_of, self.mask, site, self.patience) as client:
                try:
                    script(client)
                except Exception as error:  # reported by `assert_same`, beside the differences that led to it
                    client.note("broke off", repr(error))
                return client.answers

        with ThreadPoolExecutor(len(self.scripts)) as pool:
            return {key: text for answers in pool.map(play, self.scripts) for key, text in answers.items()}
