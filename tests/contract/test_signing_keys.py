"""Which signatures an edge trusts: its secrets, and the keys of a JWKS."""

import hmac
import json

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from jwt.utils import base64url_encode

from tests.harness import Site, WebSocket, bearer, eventually, route, token, unique

from .guards import AUDIENCE, ISSUER, NEW_SECRET, Key, key_set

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
