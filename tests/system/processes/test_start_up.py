"""A server that cannot start says why, in a line, and exits."""

import socket

import pytest

from tests.support import API_KEY, RULES, clean_environment, free_port, run, tailrace
from tests.support.receivers import HOOK_ENV, webhook


@pytest.fixture
def failure(tmp_path, shared_stack):
    """Runs a server that must not start, and returns what it said."""
    redis = shared_stack(lane="fast", edges=2).redis

    def fail(role, *flags, config=RULES, port=None, api_key=API_KEY, env=None):
        path = tmp_path / "rules.toml"
        if config is not None:
            path.write_text(config)
        bind = f"127.0.0.1:{port or free_port()}"
        result = run(
            tailrace(role, "--config", path, "--redis", redis.url, "--bind", bind, *flags),
            env=clean_environment({"TAILRACE_API_KEY": api_key} | (env or {})),
        )
        assert result.returncode > 0
        assert "Traceback" not in result.stderr
        return result.stderr

    return fail


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("keep_mesages = 5", ["keep_mesages", "keep_messages"]),
        ('subscribe = "anyon"', ["subscribe", "anyon", "anyone"]),
        ('keep_for = "3 fortnights"', ["keep_for", "3 fortnights"]),
        ("keep_messages = -1", ["keep_messages"]),
        ("keep_messages = = 1", ["rules.toml", "line 3"]),
    ],
)
def test_a_bad_rule_is_named_with_the_nearest_valid_one(failure, line, words):
    said = failure("edge", config=f'[[channels]]\nmatch = "*"\n{line}\n')
    for word in words:
        assert word in said


def test_a_missing_config_file_is_named(failure):
    assert "rules.toml" in failure("writer", config=None)


@pytest.mark.parametrize("api_key", [None, " , "])
def test_a_writer_does_not_start_without_an_api_key(failure, api_key):
    assert "TAILRACE_API_KEY" in failure("writer", api_key=api_key)


@pytest.mark.parametrize(
    ("role", "variable", "value", "words"),
    [
        ("edge", "TAILRACE_TOKEN_SECRET", "q" * 31, "shorter than 32 bytes"),
        ("edge", "TAILRACE_TOKEN_SECRET", "q" * 36 + ",x", "comma"),
        ("edge", "TAILRACE_EDGE_KEY", "q" * 16 + "\n" + "q" * 15, "key 2 is shorter than 16 bytes"),
        ("writer", "TAILRACE_EDGE_KEY", "q" * 15, "shorter than 16 bytes"),
        ("writer", "TAILRACE_API_KEY", "q" * 15, "shorter than 16 bytes"),
        ("writer", "TAILRACE_HOOK_SECRET", "q" * 15, "shorter than 16 bytes"),
        ("writer", "TAILRACE_HOOK_SECRET", "whsec_" + "q" * 20, "fewer than 16 bytes"),
    ],
)
def test_a_short_secret_is_named_and_not_shown(failure, role, variable, value, words):
    said = failure(role, env={variable: value})
    assert variable in said and words in said and "qqqq" not in said


def test_a_writer_does_not_start_with_a_webhook_that_it_cannot_sign_or_call(failure):
    assert "set TAILRACE_HOOK_SECRET" in failure("writer", config=RULES + webhook("site", "http://127.0.0.1"))
    said = failure("writer", config=RULES + webhook("site", "http://127.0.0.1/hunter2\\u0001"), env=HOOK_ENV)
    assert "the url of the webhook 'site'" in said and "hunter2" not in said


def test_the_shortest_secrets_will_do(build_stack):
    lengths = {"API_KEY": 16, "EDGE_KEY": 16, "HOOK_SECRET": 16, "TOKEN_SECRET": 32}
    stack = build_stack(
        fresh=True, env={f"TAILRACE_{name}": name.ljust(n, "x") for name, n in lengths.items()}
    )
    assert stack.edge.is_ready() and stack.writer.is_ready()


@pytest.mark.parametrize("role", ["edge", "writer"])
def test_a_private_rule_below_an_open_one_stops_start_up(failure, role):
    config = '[[channels]]\nmatch = "*"\nsubscribe = "anyone"\n[[channels]]\nmatch = "private:*"\n'
    said = failure(role, config=config)
    assert "rule 2 (match = 'private:*')" in said and "rule 1 (match = '*')" in said


@pytest.mark.interpreter
def test_a_busy_port_is_named(failure):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        port = squatter.getsockname()[1]
        said = failure("writer", port=port)
    assert str(port) in said
    assert "in use" in said


def test_workers_do_not_quietly_share_a_port_with_another_server(failure, build_stack):
    port = build_stack(writers=0, flags=["--workers", 2]).edge.port
    said = failure("edge", "--workers", 2, port=port)
    assert str(port) in said
    assert "in use" in said


@pytest.mark.anyio
async def test_a_config_from_windows_and_rotated_keys_from_a_file_work(build_stack, tmp_path, channel):
    keys = tmp_path / "keys"
    keys.write_bytes(b"the-key-of-last-year, the-key-of-this-year\r\n")
    stack = build_stack(
        edges=0,
        config="\ufeff" + RULES.replace("\n", "\r\n"),
        env={"TAILRACE_API_KEY": None, "TAILRACE_API_KEY_FILE": str(keys)},
    )
    for key, status in [("the-key-of-last-year", 201), ("the-key-of-this-year", 201), (API_KEY, 401)]:
        response = await stack.post(channel, json=1, headers={"Authorization": f"Bearer {key}"})
        assert response.status_code == status


@pytest.mark.parametrize("roles", [{"edges": 0}, {"writers": 0}], ids=["writer", "edge"])
def test_a_ready_server_has_opened_every_partition(build_stack, roles):
    """Or a later opening would cost an empty channel's cursor a gap, after a move to other partitions."""
    stack = build_stack(flags=["--partitions", 256], **roles)
    assert len(stack.redis.call("KEYS", "*:meta")) == 256
