"""A server that cannot start says why, in a line, and exits."""

import socket
import subprocess

import pytest

from tests.harness import API_KEY, PATIENCE, RULES, clean_environment, free_port, tailrace


@pytest.fixture
def failure(tmp_path, shared_stack):
    """Runs a server that must not start, and returns what it said."""
    redis = shared_stack(lane="fast", edges=2).redis

    def run(role, *flags, config=RULES, port=None, api_key=API_KEY):
        path = tmp_path / "rules.toml"
        if config is not None:
            path.write_text(config)
        bind = f"127.0.0.1:{port or free_port()}"
        result = subprocess.run(
            tailrace(role, "--config", path, "--redis", redis.url, "--bind", bind, *flags),
            env=clean_environment({"TAILRACE_API_KEY": api_key}),
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert result.returncode > 0
        assert "Traceback" not in result.stderr
        return result.stderr

    return run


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
    keys.write_bytes(b"old-key, new-key\r\n")
    stack = build_stack(
        edges=0,
        config="\ufeff" + RULES.replace("\n", "\r\n"),
        env={"TAILRACE_API_KEY": None, "TAILRACE_API_KEY_FILE": str(keys)},
    )
    for key, status in [("old-key", 201), ("new-key", 201), (API_KEY, 401)]:
        response = await stack.post(channel, json=1, headers={"Authorization": f"Bearer {key}"})
        assert response.status_code == status
