"""Logs are JSON for machines and plain for people."""

import os
import pty
import select
import subprocess

import pytest

from tests.harness import API_KEY, PATIENCE, Sse, clean_environment, free_port, tailrace


@pytest.mark.anyio
async def test_piped_logs_are_json_without_secrets(build_stack, lane, channel):
    stack = build_stack(lane=lane, flags=["--log-level", "debug"])
    await stack.publish(channel, ["hello"])
    await Sse(stack.edge).refusal("/v1/sse/private:news?token=a-secret-token")
    for server in (stack.edge, stack.writer):
        assert server.terminate() == 0
        records = server.records()
        assert any(str(server.port) in str(record) for record in records)
        assert all({"event", "level", "timestamp"} <= record.keys() for record in records)
        assert API_KEY not in server.log
        assert "a-secret-token" not in server.log


def test_logs_at_a_terminal_are_for_reading(shared_stack):
    stack, port = shared_stack(lane="fast", edges=2), free_port()
    flags = ["--config", stack.config_path, "--redis", stack.redis.url, "--bind", f"127.0.0.1:{port}"]
    screen, terminal = pty.openpty()
    shown = ""
    with subprocess.Popen(tailrace("edge", *flags), env=clean_environment(), stderr=terminal) as edge:
        try:
            while str(port) not in shown:
                assert select.select([screen], [], [], PATIENCE)[0], f"only this was shown: {shown}"
                shown += os.read(screen, 4096).decode(errors="replace")
        finally:
            edge.kill()
            os.close(screen)
            os.close(terminal)
    assert "info" in shown
    assert not any(line.startswith("{") for line in shown.splitlines())
