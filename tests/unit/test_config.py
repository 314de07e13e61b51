"""What a config file means, and which files are refused."""

import json
from itertools import product

import pytest
from msgspec.structs import replace

from tailrace_shared.config.file import load_config, parse_config
from tailrace_shared.config.rules import Rate
from tailrace_shared.model.names import covers, matches
from tailrace_shared.model.problems import SetupError
from tests.support import CHECKOUT

pytestmark = pytest.mark.interpreter


def rules(*patterns):
    return "".join(f"[[channels]]\nmatch = {json.dumps(pattern)}\n" for pattern in patterns)


def test_a_bare_rule_keeps_everything_and_bounds_posts():
    config = parse_config(rules("*"))
    rule = config.rules.of("c")
    assert (rule.keep_messages, rule.keep_for, rule.keep_bytes) == (None, None, None)
    assert (rule.rate_limit, rule.post_bytes) == (Rate(60, 60_000), 65_536)
    assert (rule.burst, config.limits.undo_seconds) == (5000, 86_400)


def test_defaults_fill_in_what_a_rule_leaves_out_and_a_rule_can_undo_each():
    plain = parse_config(rules("a")).rules.of("a")
    config = parse_config("""
        [[channels]]
        match = "a"
        subscribe = "token"
        keep_messages = "all"
        rate_limit = "60/1m"
        client_events = "none"
        filter_url = "none"

        [[channels]]
        match = "b"

        [Defaults]
        subscribe = "anyone"
        Keep_Messages = 5
        rate_limit = "none"
        client_events = ["x"]
        filter_url = "http://127.0.0.1/check"
    """)
    assert config.rules.of("a") == plain
    shared = {"keep_messages": 5, "client_events": ("x",), "filter_url": "http://127.0.0.1/check"}
    assert config.rules.of("b") == replace(plain, match="b", subscribe="anyone", rate_limit=None, **shared)


def test_a_post_is_never_larger_than_a_message():
    assert parse_config(rules("c") + '[limits]\nmessage_bytes = "1KiB"').rules.of("c").post_bytes == 1024
    assert parse_config(rules("c") + 'post_bytes = "1GiB"').rules.of("c").post_bytes == 2**20


def test_the_waits_may_be_zero():
    config = parse_config(rules("c") + "[limits]\nburst_seconds = 0\nundo_seconds = 0")
    assert (config.rules.of("c").burst, config.limits.undo_seconds) == (0, 0)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[defaults]\nmatch = "*"', r"\[defaults\] cannot have a match"),
        ("[defaults]\nkeep_mesages = 1", r"\[defaults\] has the unknown key .*keep_messages"),
        ("[default]\nkeep_messages = 1", "did you mean 'defaults'"),
        ('client_events = "comment"', r'\["comment"\], "none", or "any"'),
        ("keep_messages =\u00a05", r"line 3, column 16.*U\+00A0 NO-BREAK SPACE"),
        ("keep_for = \u201c1d\u201d", "LEFT DOUBLE QUOTATION MARK"),
        ('authors_may = ["delete"]', r'\]: it must be one of "edit", "retract"'),
        ('authors_may = ["retrct"]', 'did you mean "retract"'),
        ("post_bytes = 0", "post_bytes"),
        ("[limits]\nundo_seconds = -1", "0 or more"),
        (rules("a\n*"), "rule 2 .* control character"),
        (rules("x" * 256 + "*"), "rule 2 .* the limit is 255"),
    ],
)
def test_a_mistake_is_named(text, complaint):
    with pytest.raises(SetupError, match=complaint):
        parse_config(rules("c") + text)


@pytest.mark.parametrize(
    ("first", "second", "fix"),
    [
        ("*", "private:*", "move it above rule 1"),
        ("room:*", "room:1", "move it"),
        ("*:*", "a*:b*", "move it"),
        ("*a*b*", "a*x*b", "move it"),
        ("news", "news", "join the two"),
        ("a*", "a**", "join the two"),
    ],
)
def test_a_rule_that_can_never_apply_is_named_with_the_one_in_its_way(first, second, fix):
    with pytest.raises(SetupError, match=fix) as refusal:
        parse_config(rules(first, "other", second) if first != "*" else rules(first, second))
    assert f"(match = {second!r}) can never apply, because rule 1 (match = {first!r})" in str(refusal.value)


def test_rules_that_only_overlap_are_fine():
    patterns = ["room:1", "room:*:admin", "room:*", "*:admin", "ab*ba", "aba", "a*a", "a", "*"]
    assert len(parse_config(rules(*patterns)).rules.all) == len(patterns)


def test_covering_agrees_with_trying_every_short_name_and_no_patterns_cover_one_together():
    def words(letters, longest):
        return ["".join(word) for n in range(1, longest + 1) for word in product(letters, repeat=n)]

    names = words("abc", 5)
    fitting = {pattern: {name for name in names if matches(pattern, name)} for pattern in words("ab*", 4)}
    for other, its in fitting.items():
        assert all(covers(pattern, other) == (its <= theirs) for pattern, theirs in fitting.items())
        assert its.difference(*(theirs for pattern, theirs in fitting.items() if not covers(pattern, other)))


@pytest.mark.parametrize("path", ["deploy/tailrace.toml", "k8s/base/tailrace.toml"])
def test_a_shipped_config_trims_only_its_own_test_channels(path):
    shipped = load_config(CHECKOUT / path).rules
    trimming = [rule.match for rule in shipped.all if rule.keep_messages or rule.keep_for or rule.keep_bytes]
    assert trimming == ["load:*", "tailrace:doctor"]
    assert shipped.of("load:1").rate_limit is None
