"""Loopback ports that stay ours while a server is down, whatever other test runs are doing."""

import random
import socket

# Below the ephemeral range, so that no outgoing connection takes the port of a stopped server.
_CANDIDATES = range(20000, 32000)
_claims = []


def free_port():
    """A TCP port that no other call, in any process, returns until this process ends."""
    for port in random.SystemRandom().sample(_CANDIDATES, 200):
        # The UDP port of the same number is the lock: it is machine-wide and dies with us.
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return port
    raise RuntimeError(f"no free port in {_CANDIDATES}")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
