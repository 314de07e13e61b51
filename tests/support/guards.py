"""A stack with every guard switched on, and the site whose filter and keys it calls."""

import base64
import json
import threading
from collections import defaultdict

from cryptography.hazmat.primitives.asymmetric import ec, rsa
from jwt.algorithms import ECAlgorithm, RSAAlgorithm

from .ports import free_port
from .site import Site
from .stack import RULES
from .tokens import TOKEN_SECRET, token
from .waiting import PATIENCE

HOOK_SECRET = "whsec_" + base64.b64encode(b"a secret for signing hooks").decode()
NEW_SECRET = "the-next-token-secret-of-32-bytes-or-more"
ORIGINS = ["https://blog.example", "https://*.shop.example", "http://localhost:*"]
AUDIENCE, ISSUER = "tailrace", "https://login.example"


class Key:
    """A key pair of an identity provider."""

    def __init__(self, algorithm, kid):
        self.algorithm, self.kid = algorithm, kid
        if algorithm == "RS256":
            self.private, form = rsa.generate_private_key(65537, 2048), RSAAlgorithm
        else:
            self.private, form = ec.generate_private_key(ec.SECP256R1()), ECAlgorithm
        self.jwk = form.to_jwk(self.private.public_key(), as_dict=True) | {"kid": kid, "use": "sig"}

    def token(self, **claims):
        return token(key=self.private, algorithm=self.algorithm, headers={"kid": self.kid}, **claims)


def key_set(*keys):
    return {"keys": [key.jwk for key in keys]}


class GuardSite(Site):
    """Serves `keys`, and a filter that answers as each post's data tells it to."""

    def __init__(self):
        super().__init__(self._answer)
        self.keys = {algorithm: Key(algorithm, algorithm.lower()) for algorithm in ("RS256", "ES256")}
        self.gates = defaultdict(threading.Event)  # by channel; a post with "hold" waits for its gate

    def _answer(self, call):
        if call.path == "/jwks":
            return 200, key_set(*self.keys.values())
        post = call.json()
        orders = post["data"] if isinstance(post["data"], dict) else {}
        if orders.get("hold"):
            self.gates[post["channel"]].wait(PATIENCE)
        body = orders.get("body", "")
        return (
            orders.get("status", 204),
            body.encode() if isinstance(body, str) else body,
            orders.get("headers", {}),
        )

    def judged(self, channel):
        return [call for call in self.calls if call.path == "/check" and call.json()["channel"] == channel]


def guarded_rules(site):
    check, nobody = f'filter_url = "{site.url}/check"', f'filter_url = "http://127.0.0.1:{free_port()}/"'
    authors = 'authors_may = ["edit", "retract"]'
    settings = {
        "filtered": [
            check,
            f'filter_timeout = "{PATIENCE}s"',
            'client_events = "any"',
            'rate_limit = "none"',
        ],
        "filtered-thread": [check, f'filter_timeout = "{PATIENCE}s"', 'client_events = "any"', authors],
        "limited-thread": ['rate_limit = "3/1h"', "post_bytes = 100", authors],
        "settling": ['edit_for = "1s"', authors],
        "edit-only": ['authors_may = ["edit"]'],
        "keep1-thread": ["keep_messages = 1", authors],
        "hasty": [check, 'filter_timeout = "1s"'],
        "lenient": [check, 'filter_timeout = "1s"', 'filter_failure = "allow"'],
        "absent": [nobody],
        "absent-lenient": [nobody, 'filter_failure = "allow"'],
        "limited": ['rate_limit = "3/1h"'],
        "limited-filtered": ['rate_limit = "3/1h"', check],
        "limited-briefly": ['rate_limit = "1/1s"'],
        "by-address": ['rate_limit = "2/1h"'],
        "by-proxy": ['rate_limit = "2/1h"'],
    }
    rule = '\n[[channels]]\nmatch = "{}:*"\nsubscribe = "anyone"\npublish = "anyone"\n{}\n'
    private = f'\n[[channels]]\nmatch = "private-thread:*"\n{authors}\n'
    return RULES + private + "".join(rule.format(kind, "\n".join(lines)) for kind, lines in settings.items())


def add_guarded_edges(stack, site):
    """`edges[0]` trusts a proxy and fetches keys, `edges[1]` reads them from a file, `edges[2]` is strict."""
    file = stack.folder / "jwks.json"
    file.write_text(json.dumps(key_set(*site.keys.values())))
    rotating = {"TAILRACE_TOKEN_SECRET": f"{NEW_SECRET},{TOKEN_SECRET}"}
    proxies = ["--trusted-proxy", "127.0.0.1/32", "--trusted-proxy", "192.0.2.0/24"]
    origins = [word for origin in ORIGINS for word in ("--allow-origin", origin)]
    for edge in [
        stack.add_edge("--jwks", f"{site.url}/jwks", *proxies, env=rotating, wait=False),
        stack.add_edge("--jwks", file, env={"TAILRACE_TOKEN_SECRET": None}, wait=False),
        stack.add_edge(*origins, "--token-audience", AUDIENCE, "--token-issuer", ISSUER, wait=False),
    ]:
        edge.wait_ready()
