"""Certificates as managed services issue them. `make test-python313` runs this: its checks are stricter."""

import datetime
from contextlib import contextmanager

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from redis import RedisError

from tailrace_shared.config.redis_url import parse_address
from tailrace_shared.connections.clients import client_for, translate
from tailrace_shared.connections.connection import Connection
from tailrace_shared.connections.errors import Unavailable
from tailrace_shared.connections.primary import Primary
from tailrace_shared.connections.topology import topology_of
from tests.support import free_port
from tests.support.topologies import SLOTS, Node

pytestmark = [pytest.mark.anyio, pytest.mark.interpreter]


def certify(path, host=None, issuer=None):
    """With no Authority Key Identifier, as Memorystore's. Returns what is needed to issue others."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={path.stem}")
    issuers_key, issuers_name = issuer or (key, name)
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(issuers_name, name, key.public_key(), 1, now - day, now + day)
    if host:
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), False)
    else:
        builder = builder.add_extension(x509.BasicConstraints(True, 0), True)
    pem = serialization.Encoding.PEM
    path.write_bytes(builder.sign(issuers_key, hashes.SHA256()).public_bytes(pem))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.with_suffix(".key").write_bytes(private)
    return key, name


@contextmanager
def serving(folder, host, *lines):
    """Yields a Redis, its TLS port and its authority."""
    authority, port = folder / "authority.crt", free_port()
    certify(folder / "redis.crt", host, certify(authority))
    tls = [f"tls-port {port}", f"tls-cert-file {folder}/redis.crt", f"tls-key-file {folder}/redis.key"]
    with Node(folder, lines=[*tls, f"tls-ca-cert-file {authority}", "tls-auth-clients no", *lines]) as node:
        yield node, port, authority


async def reached(url, authority):
    """The host that was called."""
    primary = Primary(topology := topology_of(parse_address(url, authority)), 0)
    try:
        await topology.refresh()
        assert await primary.call("PING") == b"PONG"
        async with client_for(topology.primary(0), topology.address, None) as client:
            assert await client.ping()
        return topology.primary(0)[0]
    finally:
        primary.close()
        for client in topology._clients.values():
            await client.aclose()


async def test_an_authority_with_no_key_identifier_is_trusted_and_another_is_not(tmp_path):
    with serving(tmp_path, "localhost") as (_, port, authority):
        await reached(f"rediss://localhost:{port}", authority)
        certify(authority)  # the same name, and another key
        with pytest.raises(Unavailable) as refusal:
            await reached(f"rediss://localhost:{port}", authority)
        assert "certificate verify failed" in refusal.value.cause


async def test_an_announced_address_is_checked_against_the_names_in_the_url(tmp_path):
    lines = ["cluster-enabled yes", "tls-cluster yes", f"cluster-port {free_port()}"]
    with serving(tmp_path, "localhost", *lines, "cluster-announce-ip 127.0.0.1") as (node, port, authority):
        node.call("CLUSTER", "ADDSLOTSRANGE", 0, SLOTS - 1)
        assert await reached(f"rediss+cluster://localhost:{port}", authority) == "127.0.0.1"


async def test_an_announced_node_with_some_other_name_is_refused(tmp_path):
    with serving(tmp_path, "other.example") as (_, port, authority):
        address = parse_address(f"rediss+cluster://localhost:{port}", authority)
        with pytest.raises(Unavailable) as refusal:
            await Connection.open(("127.0.0.1", port), address)
        assert "mismatch" in refusal.value.cause
        with pytest.raises(RedisError) as refusal:
            await client_for(("127.0.0.1", port), address, None).ping()
        assert "mismatch" in translate(("127.0.0.1", port), refusal.value).cause
