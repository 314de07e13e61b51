"""Which `[[webhooks]]` tables are refused, and in what words."""

from itertools import product

import pytest

from tailrace_shared.config.file import parse_config
from tailrace_shared.config.webhooks import Webhook
from tailrace_shared.model.names import matches, overlap
from tailrace_shared.model.problems import SetupError
from tests.support.receivers import webhook

URL = "https://example.com/hook"
RULES = """
[[channels]]
match = "comments:private:*"
[[channels]]
match = "comments:*"
firehose = true
"""


def test_a_webhook_hears_every_channel_unless_it_says_otherwise():
    config = parse_config(f'{RULES}[[webhooks]]\nName = "site"\nURL = " {URL} "\n{webhook("b", URL, "*:1")}')
    assert config.webhooks == (Webhook("site", URL, "*"), Webhook("b", URL, "*:1"))


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        (f'[webhooks]\nname = "a"\nurl = "{URL}"', r"\[\[webhooks\]\]"),
        (f'[[webhooks]]\nurl = "{URL}"', "webhook 1 has no name"),
        ('[[webhooks]]\nname = "a"', "webhook 1 has no url"),
        (webhook("a", URL) + 'mtach = "*"', "did you mean 'match'"),
        (webhook("a/b", URL), "letters, digits"),
        (webhook("a" * 65, URL), "at most 64"),
        (webhook("a", URL) * 2, "two webhooks are named 'a'"),
        ("".join(webhook(n, URL) for n in range(101)), "the limit is 100"),
        (webhook("a", URL, "comment:*"), "never be called; add firehose = true"),
        (webhook("a", URL, "comments:private:*"), "never be called"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_mistake_is_named(tables, words):
    with pytest.raises(SetupError, match=words):
        parse_config(RULES + tables)


@pytest.mark.parametrize("url", ["ftp://a:hunter2@host", "http://a:hunter2/x@host", "host/hunter2"])
def test_a_bad_url_is_not_shown(url):
    with pytest.raises(SetupError, match="webhook 1 has the bad value url") as refusal:
        parse_config(RULES + webhook("a", url))
    assert "hunter2" not in str(refusal.value)


def test_patterns_overlap_when_some_name_fits_both():
    def words(letters, most):
        return ["".join(each) for size in range(1, most + 1) for each in product(letters, repeat=size)]

    names = words("ab", 6)
    fitting = {pattern: {name for name in names if matches(pattern, name)} for pattern in words("ab*", 3)}
    for one, other in product(fitting, repeat=2):
        assert overlap(one, other) == bool(fitting[one] & fitting[other]), (one, other)
