"""Getting in: TLS, Unix sockets, passwords and ACL users."""

import subprocess
import tempfile
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from tests.support import RULES, eventually, free_port, require, route, unique
from tests.support.acl import PASSWORD, SETUSER, as_user
from tests.support.topologies import SLOTS, Node
from tests.support.witnesses import DELETED, RETRACTED, audience, post, unavailable

pytestmark = [pytest.mark.anyio, pytest.mark.slow, pytest.mark.redis_server]

LIMITED = """
[[channels]]
match = "limited:*"
publish = "anyone"
rate_limit = "10/1m"
"""


def at(url):
    return SimpleNamespace(url=url)


async def delivers(stack):
    channel = unique()
    async with audience(stack, channel) as everyone:
        await stack.publish(channel, ["A"])
        await everyone.expect(channel, ["A"])


async def is_kept_out(stack, cause, *flags, **options):
    writer = stack.add_writer(*flags, wait=False, **options)
    await eventually(lambda: cause in writer.log, f"the log to say {cause!r}")
    assert (await writer.request("GET", "/readyz")).status_code == 503
    assert "Traceback" not in writer.log
    writer.kill()
    return writer.log


@pytest.fixture
def certificate(tmp_path):
    """Self-signed, for 127.0.0.1."""
    path = tmp_path / "redis.crt"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=redis"
    where = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", path.with_suffix(".key"), "-out", path]
    subprocess.run([require("openssl"), *request.split(), *where], check=True, capture_output=True)
    return path


def tls(certificate, port):
    return [
        f"tls-port {port}",
        f"tls-cert-file {certificate}",
        f"tls-key-file {certificate.with_suffix('.key')}",
        f"tls-ca-cert-file {certificate}",
        "tls-auth-clients no",
    ]


async def test_tls_to_a_sentinel_and_its_primary(tmp_path, build_stack, certificate):
    port, sentinel_port = free_port(), free_port()
    watching = [
        *tls(certificate, sentinel_port),
        "tls-replication yes",
        f"sentinel monitor m 127.0.0.1 {port} 1",
    ]
    with (
        Node(tmp_path / "primary", lines=tls(certificate, port)),
        Node(tmp_path / "sentinel", lines=watching, flags=["--sentinel"]),
    ):
        url = f"rediss+sentinel://127.0.0.1:{sentinel_port}/m"
        await delivers(build_stack(redis=at(url), flags=["--redis-ca", certificate]))


async def test_tls_to_a_cluster(tmp_path, build_stack, certificate):
    port = free_port()
    lines = [*tls(certificate, port), "cluster-enabled yes", "tls-cluster yes", f"cluster-port {free_port()}"]
    with Node(tmp_path, lines=lines) as node:
        node.call("CLUSTER", "ADDSLOTSRANGE", 0, SLOTS - 1)
        url = f"rediss+cluster://127.0.0.1:{port}"
        await delivers(build_stack(redis=at(url), flags=["--redis-ca", certificate]))


async def test_tls_verifies_the_authority_and_the_name(tmp_path, build_stack, certificate):
    port = free_port()
    with Node(tmp_path, lines=tls(certificate, port)):
        trust = ["--redis-ca", certificate]
        await delivers(build_stack(redis=at(f"rediss://127.0.0.1:{port}"), flags=trust))
        stack = build_stack(redis=at(f"rediss://127.0.0.1:{port}"), edges=0, writers=0)
        await is_kept_out(stack, "certificate verify failed")
        stack.redis = at(f"rediss://localhost:{port}")
        await is_kept_out(stack, "Hostname mismatch", *trust)


async def test_a_unix_socket_with_a_password_and_a_database(tmp_path, build_stack):
    with (
        tempfile.TemporaryDirectory() as short,  # a socket's path has about 100 bytes
        Node(tmp_path, flags=["--unixsocket", f"{short}/redis"], password="sesame") as redis,
    ):
        await delivers(build_stack(redis=at(f"unix://:sesame@{short}/redis?db=2")))
        assert list(redis.info("INFO", "keyspace")) == ["db2"]


async def test_a_missing_or_wrong_password_is_named_but_not_shown(tmp_path, build_stack):
    with Node(tmp_path, password="sesame") as redis:
        stack = build_stack(redis=redis, edges=0, writers=0)
        await is_kept_out(stack, "set TAILRACE_REDIS_PASSWORD")
        assert "barley" not in await is_kept_out(
            stack, "WRONGPASS", env={"TAILRACE_REDIS_PASSWORD": "barley"}
        )


async def test_the_documented_acl_allows_everything_and_has_nothing_to_spare(tmp_path, build_stack):
    with Node(tmp_path, password="administrator") as redis:
        redis.call(*SETUSER)
        redis.call("CONFIG", "RESETSTAT")
        url = redis.url.replace("://", f"://tailrace:{quote(PASSWORD, safe='')}@")
        stack = build_stack(redis=at(url), config=RULES + LIMITED, flags=["--blobs", tmp_path / "blobs"])
        channel, brief = unique("keep3"), unique("brief")
        async with audience(stack, channel) as everyone:
            [id] = await stack.publish(channel, ["A"])
            await everyone.expect(channel, ["A"])
            await stack.retract(channel, id)
            heard = ["A", RETRACTED]
            for value in "BCDE":
                await everyone.expect(channel, heard)
                assert (await post(stack, channel, value, key=value)).is_success
                heard.append(value)
            await everyone.expect(channel, heard)
            assert await stack.stored(channel) == ["C", "D", "E"]
            assert (await stack.info(channel))["messages"] == 3
            await stack.erase(channel)
            await everyone.expect(channel, [*heard, DELETED])
        _, middle, _ = await stack.publish(purged := unique(), "ABC")
        await stack.retract(purged, middle)
        await stack.publish(brief, ["expires"])
        redis.call("DEL", *redis.call("KEYS", f"*:h:{channel}"))
        await stack.publish(channel, ["after an eviction"])
        posted = await stack.edge.request(
            "POST", route("publish", unique("limited")), json=1, headers={"Idempotency-Key": "k"}
        )
        assert posted.is_success, posted.text

        def unused():
            stats = redis.info("INFO", "commandstats")
            return [word for word in SETUSER if word[0] == "+" and f"cmdstat_{word[1:]}" not in stats]

        later = {"+ping", "+scan", "+hscan", "+rename", "+xinfo|stream"}
        await eventually(lambda: later.isdisjoint(unused()), "the sweep, and a check of an idle connection")
        assert unused() == []
        assert redis.call("ACL", "LOG") == []


async def test_a_right_that_is_taken_away_is_named_and_can_be_given_back(tmp_path, build_stack, channel):
    with Node(tmp_path, password="administrator") as redis:
        redis.call(*SETUSER)
        stack = build_stack(redis=at(as_user(redis.url)), env={"TAILRACE_REDIS_PASSWORD": PASSWORD})
        async with audience(stack, channel) as everyone:
            redis.call("ACL", "SETUSER", "tailrace", "-evalsha", "-xread")
            await unavailable(post(stack, channel, "refused"))
            assert "evalsha" in stack.writer.log
            await eventually(lambda: "xread" in stack.edge.log, "the edge to complain")
            redis.call(*SETUSER)
            await stack.publish(channel, ["A"])
            await everyone.expect(channel, ["A"])
