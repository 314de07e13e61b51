"""Which signatures an edge trusts: its secrets, and the keys of a JWKS."""

import gzip
import hmac
import json
import subprocess

import pytest
from cryptography.hazmat.primitives.asymmetric.rsa import generate_private_key
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from jwt.algorithms import RSAAlgorithm
from jwt.utils import base64url_encode

from tests.support import Site, WebSocket, bearer, eventually, require, route, token, unique
from tests.support.guards import AUDIENCE, ISSUER, NEW_SECRET, Key, key_set

pytestmark = pytest.mark.anyio

ALL = {"subscribe": ["*"], "publish": ["*"]}


async def status(edge, credential):
    response = await edge.request("GET", route("history", unique("private")), headers=bearer(credential))
    return response.status_code


def signed_by_hand(header, secret):
    """An HMAC under any header and with any bytes for a secret, which PyJWT declines to make."""
    signed = base64url_encode(json.dumps(header).encode()) + b"." + token(**ALL).split(".")[1].encode()
    return (signed + b"." + base64url_encode(hmac.digest(secret, signed, "sha256"))).decode()


async def test_each_listed_secret_is_accepted_and_a_dropped_one_is_not(guarded):
    rotating, without_secrets, _ = guarded.edges
    for credential in (token(**ALL), token(**ALL, key=NEW_SECRET)):
        assert (await status(rotating, credential), await status(without_secrets, credential)) == (200, 401)


@pytest.mark.parametrize("algorithm", ["RS256", "ES256"])
async def test_keys_from_a_url_and_from_a_file(guarded, site, algorithm):
    key, channel = site.keys[algorithm], unique("room")
    impostor = Key(algorithm, key.kid)
    for edge in guarded.edges[:2]:
        async with WebSocket(edge).subscribe(channel, token=key.token(**ALL, sub="ann")) as events:
            assert (await events.command("token", token=key.token(**ALL, sub="ann"))).type == "ok"
            assert (await events.command("publish", channel=channel, data=1)).type == "ok"
            assert (await events.next()).sender == "ann"
        assert await status(edge, key.token(**ALL)) == 200
        assert await status(edge, key.token(subscribe=["room:*"])) == 403
        assert await status(edge, key.token(**ALL, expires_in=-120)) == 401
        assert await status(edge, key.token(**ALL, expires_in=None)) == 401
        assert await status(edge, impostor.token(**ALL)) == 401


async def test_a_token_cannot_choose_how_it_is_checked(guarded, site):
    rsa, curve = site.keys["RS256"], site.keys["ES256"]
    pem = rsa.private.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    own = Key("ES256", curve.kid)
    with Site(lambda _: (200, key_set(own))) as elsewhere:
        pointing = {"kid": own.kid, "jwk": own.jwk, "jku": elsewhere.url}
        confusing = [
            *(
                signed_by_hand({"alg": "HS256", "kid": rsa.kid}, s)
                for s in (pem, json.dumps(rsa.jwk).encode(), b"")
            ),
            *(
                signed_by_hand({"alg": alg, "kid": rsa.kid}, pem)
                for alg in ("RS256", "None", ["HS256"], None)
            ),
            signed_by_hand({"alg": "RS256", "kid": [rsa.kid]}, pem),
            token(**ALL, key=None, algorithm="none", headers={"kid": rsa.kid}),
            token(**ALL, key=curve.private, algorithm="ES256", headers={"kid": rsa.kid}),
            token(**ALL, key=rsa.private, algorithm="RS256", headers={"kid": curve.kid}),
            token(**ALL, key=own.private, algorithm="ES256", headers=pointing),
        ]
        for edge in guarded.edges[:2]:
            assert [await status(edge, credential) for credential in confusing] == [401] * len(confusing)
    assert elsewhere.calls == []


async def test_unknown_key_ids_do_not_become_requests_to_the_provider(guarded, site):
    before, stranger = len(site.calls), Key("ES256", "")
    for n in range(30):
        stranger.kid = f"unknown-{n}"
        assert await status(guarded.edge, stranger.token(**ALL)) == 401
    assert len(site.calls) - before < 10


async def test_audience_and_issuer_are_checked_when_set(guarded):
    for claims, expected in [
        ({"aud": AUDIENCE, "iss": ISSUER}, 200),
        ({"aud": ["other", AUDIENCE], "iss": ISSUER}, 200),
        ({"aud": "other", "iss": ISSUER}, 401),
        ({"aud": AUDIENCE, "iss": ISSUER[:-1]}, 401),
        ({"aud": AUDIENCE}, 401),
        ({"iss": ISSUER}, 401),
    ]:
        assert await status(guarded.edges[2], token(**ALL, **claims)) == expected, claims


async def test_a_token_for_an_audience_is_refused_by_an_edge_that_has_none(guarded, site):
    edge = guarded.edge
    for sign in (token, site.keys["RS256"].token):
        for audience in ("billing", ["billing", "tailrace"]):
            assert await status(edge, sign(**ALL, aud=audience)) == 401
            async with WebSocket(edge).open() as events:
                reply = await events.command("token", token=sign(**ALL, aud=audience))
            assert reply.status == 401 and "--token-audience" in reply.detail


async def test_a_rotated_key_is_picked_up_and_the_old_one_dropped(build_stack, tmp_path):
    old, new, file = Key("ES256", "old"), Key("ES256", "new"), tmp_path / "jwks.json"
    file.write_text(json.dumps(key_set(old)))
    with Site(lambda _: (200, file.read_bytes())) as provider:
        stack = build_stack(writers=0, edge_flags=["--jwks", provider.url])
        stack.add_edge("--no-fast-lane", "--jwks", file)

        async def all_answer(key, expected):
            return {await status(edge, key.token(**ALL)) for edge in stack.edges} == {expected}

        assert await all_answer(old, 200)
        file.write_text(json.dumps(key_set(new)))
        await eventually(lambda: all_answer(new, 200), "the new key to be fetched")
        assert await all_answer(old, 401)


async def test_an_absent_provider_is_a_passing_fault_and_known_keys_go_on_working(build_stack):
    known, unknown = Key("ES256", "known"), Key("ES256", "unknown")
    with Site(lambda _: (200, key_set(known))) as provider:
        edge = build_stack(writers=0, edge_flags=["--jwks", provider.url]).edge
        assert await status(edge, known.token(**ALL)) == 200
        provider.answer = lambda _: (500, b"")

        async def is_retryable():
            return await status(edge, unknown.token(**ALL)) == 503

        await eventually(is_retryable, "the edge to ask the provider again")
        assert await status(edge, known.token(**ALL)) == 200
        stream = await edge.request("GET", route("sse", unique("private"), token=unknown.token(**ALL)))
        assert (stream.status_code, "retry:" in stream.text, "data:" in stream.text) == (200, True, False)


async def test_a_set_with_no_usable_key_withdraws_the_ones_before(build_stack):
    key, stranger = Key("ES256", "key"), Key("ES256", "stranger")
    later = {"/empty": [], "/other-kinds": [{"kty": "new"}, 7, {"kty": "RSA", "n": 1, "e": 1}]}
    with Site(lambda _: (200, key_set(key))) as provider:
        stack = build_stack(writers=0, edges=0)
        for edge in [stack.add_edge("--jwks", provider.url + path, wait=False) for path in later]:
            assert await status(edge.wait_ready(), key.token(**ALL)) == 200
        provider.answer = lambda call: (200, {"keys": later[call.path]})

        async def is_refused_everywhere():
            for edge in stack.edges:
                await status(edge, stranger.token(**ALL))  # or the edge would not look for five minutes
            return {await status(edge, key.token(**ALL)) for edge in stack.edges} == {401}

        await eventually(is_refused_everywhere, "the key to be withdrawn")


@pytest.mark.filterwarnings("ignore:The RSA key")
async def test_keys_load_through_redirects_and_gzip_and_a_short_one_is_not_trusted(build_stack):
    good, short = Key("RS256", "good"), Key("RS256", "short")
    short.private = generate_private_key(65537, 2040)
    short.jwk |= RSAAlgorithm.to_jwk(short.private.public_key(), as_dict=True)
    document = json.dumps(key_set(good, short)).encode()
    with (
        Site(lambda _: (200, gzip.compress(document), {"Content-Encoding": "gzip"})) as there,
        Site(lambda _: (302, b"", {"Location": there.url})) as here,
    ):
        edge = build_stack(writers=0, edge_flags=["--jwks", here.url]).edge
        assert (await status(edge, good.token(**ALL)), await status(edge, short.token(**ALL))) == (200, 401)
    assert "'short' has 2040 bits" in edge.log


async def test_a_provider_cannot_lead_an_edge_on_for_ever_or_away_from_tls(build_stack, tmp_path):
    key, certificate = Key("ES256", "key"), tmp_path / "site.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=site"
    where = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", certificate, "-out", certificate]
    subprocess.run([require("openssl"), *request.split(), *where], check=True, capture_output=True)
    with Site(lambda _: (200, key_set(key))) as plain:
        answers = {
            "/loop": ((307, b"", {"Location": "loop"}), "more than 5 times"),
            "/down": ((301, b"", {"Location": plain.url}), "from https to http"),
            "/bomb": ((200, gzip.compress(b" " * 2**21), {"Content-Encoding": "gzip"}), "once unpacked"),
        }
        with Site(lambda call: answers[call.path][0], certificate) as provider:
            stack = build_stack(writers=0, edges=0, env={"SSL_CERT_FILE": str(certificate)})
            edges = [stack.add_edge("--jwks", provider.url + path, wait=False) for path in answers]
            for edge, (_, cause) in zip(edges, answers.values(), strict=True):
                assert await status(edge.wait_ready(), key.token(**ALL)) == 503
                assert cause in edge.log
    assert plain.calls == []
