"""Running `tailrace migrate`, and asking its config what a server would."""

import tomllib

from click.testing import CliRunner

from tailrace.cli import main
from tailrace_shared.config.file import parse_config
from tailrace_shared.config.settings import InForce
from tailrace_shared.http.locations import Locations
from tailrace_shared.http.proxies import Proxies
from tailrace_shared.http.request import Request
from tailrace_shared.model.problems import Problem


class Migrated:
    def __init__(self, folder, text, *flags):
        path = folder / "nginx.conf"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        result = CliRunner().invoke(main, ["migrate", str(path), *flags], catch_exceptions=False)
        self.status, self.text = result.exit_code, result.stdout
        self.said = result.stderr.replace(f"{folder}/", "")
        self.document = tomllib.loads(self.text)
        self.locations = self.document.get("locations", [])
        self.settings = parse_config(self.text) if self.text else None

    def kept(self, channel):
        rule = self.settings.rules.of(channel)
        return rule.keep_messages, rule.keep_for // 1000

    def located(self, target, *, peer="127.0.0.1", on_edge=True, **headers):
        """None if no location serves the request."""
        protocols = dict.fromkeys(("nchan", "push-stream"), lambda located: located)
        locations = Locations(InForce(self.settings), Proxies(), protocols, on_edge)
        sent = {name.replace("_", "-").encode(): value.encode() for name, value in headers.items()}
        try:
            return locations.find(Request(b"GET", target.encode(), sent, peer, False, True))
        except Problem:
            return None

    def channels(self, target, **options):
        located = self.located(target, **options)
        return located and located.channels()
