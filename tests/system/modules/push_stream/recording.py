"""The push stream module's answers to the scripts, recorded because no package holds the module.

After changing a script or nginx.conf, record them again from a build of the module:

    python -m tests.system.modules.push_stream.recording ngx_http_push_stream_module.so
"""

import ast
import hashlib
import json
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from tests.support.differential import Suite

from . import calls, polls, publishers, resuming, sockets, streams

_HERE = Path(__file__).parent
_RECORDING = _HERE / "recorded.json"
_MODULES = (publishers, streams, polls, resuming, sockets)

_DATE = r"\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d GMT"
_MASKS = {
    # Positions.
    "header etag$": (r"\d+", "<tag>"),
    "header last-modified$": (_DATE, "<time>"),
    "": (rf'"tag":"\d+","time":"{_DATE}"|\'{_DATE}\',\'\d+\'', "<position>"),
    "/(read \\d+|body)$": (r"(?m)^id: tailrace-[\d-]+\n(?:(?=data|event)|\n)", ""),
    # In statistics, the machine and the moment; and the totals where other scripts change them.
    "/body$": (r'\b(hostname|time|uptime|pid)("?: "?|>)[\w:.-]+', r"\1\2<varies>"),
    "^(?!alone/).*/body$": (r'(channels"?: |channels>)\d+', r"\1<varies>"),
}


def _mask(key, text):
    for where, (pattern, replacement) in _MASKS.items():
        if re.search(where, key):
            text = re.sub(pattern, replacement, text)
    return text


def alone(client):
    """What needs a server to itself: its totals, and a directive that holds for all locations."""
    publishers.totals(client)
    polls.timeouts(client)


_CONF = (_HERE / "nginx.conf").read_text()
SUITES = (
    Suite(_CONF, [script for module in _MODULES for script in module.SCRIPTS], "/pub|/stats", _mask),
    Suite(f"push_stream_timeout_with_body on;\n{_CONF}", [alone], "/pub|/stats", _mask),
)


def fingerprint():
    """Of nginx.conf and the scripts' names and values, so that comments and layout are free to change."""
    words = re.sub(r"(?m)^\s*#.*", "", "".join(suite.conf for suite in SUITES)).split()
    words += [script.__name__ for suite in SUITES for script in suite.scripts]
    for module in (calls, *_MODULES):
        nodes = list(ast.walk(ast.parse(Path(module.__file__).read_bytes())))
        docstrings = [node.value for node in nodes if isinstance(node, ast.Expr)]
        for node in nodes:
            if isinstance(node, ast.Constant) and node not in docstrings:
                words.append(ascii(node.value))
            elif isinstance(node, ast.Name | ast.Attribute):
                words.append(node.id if isinstance(node, ast.Name) else node.attr)
    return hashlib.sha256(" ".join(words).encode()).hexdigest()


def load():
    """The fingerprint that the answers were recorded with, and the answers."""
    recorded = json.loads(_RECORDING.read_text())
    return recorded["fingerprint"], {
        f"{step}/{part}": text
        for step, (head, rest) in recorded["steps"].items()
        for part, text in (recorded["heads"][head] | rest).items()
    }


def _save(answers):
    """A line for each step. Most steps share their status and headers, so each such head is kept once."""
    steps, heads = defaultdict(lambda: ({}, {})), []
    for key, text in answers.items():
        step, _, part = key.rpartition("/")
        steps[step][not part.startswith(("status", "header"))][part] = text
    for head, _ in steps.values():
        if head not in heads:
            heads.append(head)
    rows = [
        f"{json.dumps(step)}: {json.dumps([heads.index(head), rest])}" for step, (head, rest) in steps.items()
    ]
    layout = '{"fingerprint": "%s",\n"heads": [\n%s\n],\n"steps": {\n%s\n}}\n'
    _RECORDING.write_text(layout % (fingerprint(), ",\n".join(map(json.dumps, heads)), ",\n".join(rows)))


def _record(module):
    answers = {}
    for suite in SUITES:
        with tempfile.TemporaryDirectory() as folder:
            answers |= suite.from_nginx(Path(folder), module.resolve())
    if broken := [f"{key}: {text}" for key, text in answers.items() if key.endswith("/broke off")]:
        sys.exit("\n".join(broken))
    _save(answers)


if __name__ == "__main__":
    _record(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
