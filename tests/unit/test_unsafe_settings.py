"""Settings that would trust too much are refused at start."""

import json

import pytest
from cryptography.hazmat.primitives.asymmetric.rsa import generate_private_key
from jwt.algorithms import RSAAlgorithm

from tailrace_edge.auth.jwks import check_source
from tailrace_shared.http.origins import Origins
from tailrace_shared.model.problems import SetupError
from tests.support.guards import Key, key_set


def test_null_would_open_a_list_to_any_site_so_it_needs_a_star():
    with pytest.raises(SetupError, match="null"):
        Origins(["https://blog.example", "null"])


def test_a_key_file_may_hold_no_short_key(tmp_path):
    good, short = Key("RS256", "good"), Key("RS256", "short")
    short.jwk |= RSAAlgorithm.to_jwk(generate_private_key(65537, 2040).public_key(), as_dict=True)
    document = json.dumps(key_set(good, short)).encode()
    (file := tmp_path / "jwks.json").write_bytes(document)
    with pytest.raises(SetupError, match="'short' has 2040 bits"):
        check_source(str(file))
