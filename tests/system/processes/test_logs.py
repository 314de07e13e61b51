"""Logs are JSON for machines and plain for people."""

import os
import pty
import select

import pytest

from tests.support import (
    API_KEY,
    EDGE_KEY,
    PATIENCE,
    TOKEN_SECRET,
    TRANSPORTS,
    WebSocket,
    free_port,
    route,
    start,
    tailrace,
    token,
    unique,
)


@pytest.mark.anyio
async def test_piped_logs_are_json_without_secrets(build_stack, lane, channel):
    stack = build_stack(lane=lane, flags=["--log-level", "debug"])
    await stack.publish(channel, ["hello"])
    room = unique("room")
    good = token(subscribe=[room], publish=[room])
    bad = [token(expires_in=-120), token(key="another-secret-of-32-bytes-or-more"), token(), "a-secret-token"]
    for transport in (kind(stack.edge) for kind in TRANSPORTS):
        async with transport.subscribe(room, token=good):
            pass
        for credential in bad:
            await transport.refusal(transport.target(room, token=credential))
    async with WebSocket(stack.edge).open() as events:
        for credential in [good, *bad]:
            await events.command("token", token=credential)
            await events.command("publish", channel=room, data=1)
            for name in ("publish", "history", "nowhere"):
                await stack.edge.request("POST", route(name, room, token=credential), json=1)
    signatures = [credential.rpartition(".")[2] for credential in [good, *bad]]
    for server in (stack.edge, stack.writer):
        assert server.terminate() == 0
        records = server.records()
        assert any(str(server.port) in str(record) for record in records)
        assert all({"event", "level", "timestamp"} <= record.keys() for record in records)
        for secret in (API_KEY, EDGE_KEY, TOKEN_SECRET, *signatures):
            assert secret not in server.log


def test_logs_at_a_terminal_are_for_reading(shared_stack):
    stack, port = shared_stack(lane="fast", edges=2), free_port()
    flags = ["--config", stack.config_path, "--redis", stack.redis.url, "--bind", f"127.0.0.1:{port}"]
    screen, terminal = pty.openpty()
    shown = ""
    with start(tailrace("edge", *flags), stderr=terminal) as edge:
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
