"""The rule keys of latest channels and signals, and the shedding of a flood."""

import time
from types import SimpleNamespace

import pytest

from tailrace_edge.hub.hub import Hub
from tailrace_edge.sessions.asides import Asides
from tailrace_edge.sessions.signals import CHANNEL_SIGNALS, Signals
from tailrace_shared.config.file import parse_config
from tailrace_shared.config.rules import NO_RULE
from tailrace_shared.model.positions import NOW
from tailrace_shared.model.problems import SetupError
from tailrace_shared.model.signals import signal
from tailrace_shared.streams.read.notices import parse_notice
from tests.support import eventually

RULE = '[[channels]]\nmatch = "*"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (RULE + 'mode = "latest"\nkeep_messages = 5', "keep_messages and mode"),
        (RULE + 'mode = "latest"\nkeep_messages = "all"', "keep_messages and mode"),
        ('[defaults]\nmode = "latest"\n' + RULE + "keep_bytes = 5", "keep_bytes and mode"),
        (RULE + 'signals = "typing"', "must be a list"),
        (RULE + 'signals = ["gap"]', "reserved"),
    ],
)
def test_a_bad_rule_names_its_cause(text, cause):
    with pytest.raises(SetupError, match=cause):
        parse_config(text)


def test_a_rules_own_mode_wins_over_the_defaults():
    rule = parse_config("[defaults]\nkeep_messages = 9\n" + RULE + 'mode = "Latest"').rules.of("a")
    assert (rule.keep_messages, rule.burst) == (1, 0)


def test_a_signal_is_never_taken_for_a_notice():
    with pytest.raises(ValueError, match="unpack"):
        parse_notice(signal("a", "typing", "u", b"[\n]", b"j", b"{\n}").parcel())


@pytest.mark.anyio
async def test_a_flood_is_shed_and_holds_up_no_other_channel():
    hub, asides, written = Hub(time.monotonic, print, print, 0), Asides(lambda: False), []
    client = SimpleNamespace(
        takes_asides=True,
        full=False,
        deliver=None,
        tell=lambda group, _: written.append(group[0].feed.channel),
    )
    for name in "flooded", "calm":
        hub.join(client, name, NO_RULE, NOW).live = True
    signals = Signals(hub, asides, None)
    for name in [*["flooded"] * 5000, "calm"]:
        signals.heard(signal(name, "typing", None, None, b"j", b"null").parcel())
    await eventually(lambda: not asides.waiting, "the signals to be written")
    assert (written.index("calm"), written.count("flooded")) == (1, CHANNEL_SIGNALS)
