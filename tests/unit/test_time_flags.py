"""Flags that take a time read it as the config file does."""

import click
import pytest

from tailrace.cli.serve import writer


def grace(*words):
    return writer.make_context("writer", ["--config", __file__, *words]).params["blob_grace"]


@pytest.mark.parametrize(
    ("text", "seconds"), [("60", 60), ("1.5s", 1.5), ("10m", 600), (" 1H", 3600), ("90d", 90 * 86_400)]
)
def test_a_grace_is_seconds_or_a_time(text, seconds):
    assert grace("--blob-grace", text) == seconds


def test_the_grace_is_a_day():
    assert grace() == 86_400


@pytest.mark.parametrize("text", ["0", "500ms", "91d", "nan", "soon", "1y"])
def test_any_other_grace_is_refused(text):
    with pytest.raises(click.BadParameter, match="from 1s to 90d"):
        grace("--blob-grace", text)
