"""`tailrace token`. Its use of the dev folder's secret is in test_dev.py."""

import json
import time

import jwt
import pytest

from tests.support import TOKEN_SECRET, unique
from tests.support.terminal import Terminal

SECRET = {"TAILRACE_TOKEN_SECRET": f"{TOKEN_SECRET},{'o' * 32}"}


def test_its_token_says_what_was_asked_and_opens_a_private_channel(terminal):
    room = unique("room")
    flags = ["--sub", "u17", "--subscribe", room, "--publish", "a", "--publish", "b", "--info", '{"n": 1}']
    before = time.time()
    token = terminal.run("token", *flags, "--moderate", "m:*", "--expires-in", "10M", env=SECRET).strip()
    claims = jwt.decode(token, TOKEN_SECRET, ["HS256"])
    assert before + 600 <= claims.pop("exp") <= time.time() + 601
    assert int(before) <= claims.pop("iat") <= time.time()
    grants = {"subscribe": [room], "publish": ["a", "b"], "moderate": ["m:*"], "info": {"n": 1}}
    assert claims == {"sub": "u17", "tailrace": grants}
    terminal.run("publish", room, "hush")
    heard = terminal.run("tail", room, "--last", 1, "--count", 1, env={"TAILRACE_TOKEN": token})
    assert json.loads(heard)["data"] == "hush"


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ([], "--subscribe or --publish"),
        (["--publish", "a"], "Set TAILRACE_TOKEN_SECRET"),
        (["--publish", "a", "--info", "[1]"], "a JSON object"),
        (["--publish", "a", "--expires-in", "soon"], "--expires-in"),
    ],
)
def test_a_mistake_is_named(tmp_path, flags, complaint):
    assert complaint in Terminal(tmp_path).run("token", *flags, status=2)
    assert not any(tmp_path.iterdir())


def test_a_secret_that_no_edge_would_start_with_is_refused_and_not_shown(tmp_path):
    secret = {"TAILRACE_TOKEN_SECRET": f"{TOKEN_SECRET},x"}
    said = Terminal(tmp_path).run("token", "--publish", "a", status=2, env=secret)
    assert "comma" in said and TOKEN_SECRET not in said
