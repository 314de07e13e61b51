"""When a changed file is believed, what a digest covers, and which locations keep their clients."""

import os
import subprocess
import sys

import pytest

from tailrace_shared.config import files, watching
from tailrace_shared.config.file import parse_config
from tailrace_shared.config.locations.changes import Lineage, allows_all, reusing
from tailrace_shared.config.secrets import strong_secrets
from tailrace_shared.config.settings import Secrets
from tailrace_shared.config.watching import Source, Watcher
from tailrace_shared.model.problems import SetupError

KEY = "0123456789abcdef-and-more"
CONFIG = """[defaults]
subscribe = "anyone"
keep_for = "1h"
[[channels]]
match = "news"
keep_messages = 1000
[[channels]]
match = "private:*"
subscribe = "token"
keep_for = "forever"
[[locations]]
path = "/sub/{channel}"
protocol = "nchan"
role = "subscriber"
authorize_url = "https://example.com/auth"
[limits]
undo_seconds = 604800
"""


@pytest.fixture
def watch(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "WATCHED", {})
    monkeypatch.setattr(watching, "QUIET_SECONDS", 0)
    monkeypatch.delenv("TAILRACE_API_KEY", raising=False)
    monkeypatch.setenv("TAILRACE_API_KEY_FILE", str(tmp_path / "key"))
    (tmp_path / "key").write_text(KEY)

    def start(path):
        source = Source(path, lambda: Secrets(strong_secrets("TAILRACE_API_KEY")))
        return Watcher(source, source.load())

    return start


@pytest.fixture
def path(tmp_path):
    (tmp_path / "rules.toml").write_text(CONFIG)
    return tmp_path / "rules.toml"


@pytest.mark.parametrize("undo", ["", "[limits]\nundo_seconds = 0\n"])
def test_no_cut_of_a_file_opens_a_channel_or_shortens_a_rule(watch, path, undo):
    config = undo + CONFIG.partition("[limits]")[0] if undo else CONFIG
    path.write_text(config)
    for size in range(len(config)):
        path.write_text(config)
        watcher = watch(path)
        os.truncate(path, size)
        assert watcher.look(False)
        now = watcher.reloads.settings
        for rule in now.rules.all:
            assert (rule.match, rule.subscribe, rule.keep_for, rule.keep_messages) in [
                ("news", "anyone", 3_600_000, 1000),
                ("news", "anyone", 3_600_000, None),
                ("private:*", "token", None, None),
            ], config[:size]
        assert all(each.authorize_url for each in now.locations)
        assert now.limits.undo_seconds == (0 if undo else 604800)


def test_a_file_that_looks_cut_is_believed_after_a_signal_or_a_rename(watch, path):
    opened = CONFIG.partition("authorize_url")[0]
    watcher = watch(path)
    path.write_text(opened)
    assert watcher.look(False) and "half written" in watcher.reloads.faults[0]
    assert not watcher.look(False)
    assert watcher.look(True) and not watcher.reloads.settings.locations[0].authorize_url
    for text in CONFIG, opened:
        path.with_name("draft").write_text(text)
        path.with_name("draft").replace(path)
        assert watcher.look(False) and watcher.reloads.settings.digest == parse_config(text).digest


def test_a_channel_that_is_opened_in_so_many_words_needs_no_signal(watch, path):
    watcher = watch(path)
    path.write_text(CONFIG.replace('"token"', '"anyone"') + "\n")
    assert watcher.look(False) and watcher.reloads.settings.rules.of("private:1").subscribe == "anyone"


RULES = CONFIG.partition("[[locations]]")[0]
PLAIN = RULES + '[[channels]]\nmatch = "chat:*"\n'
COUNTED = PLAIN + "keep_messages = 500"
LOCATION = '[[locations]]\npath = "/sub/{channel}"\nprotocol = "nchan"\nrole = "subscriber"\n'


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "after", "rests"),
    [
        (PLAIN, PLAIN.replace('"1h"', '"5m"'), False),
        (PLAIN, PLAIN.replace("[defaults]", '[defaults]\npublish = "token"'), False),
        (PLAIN, PLAIN.replace("chat:*", "room:*"), False),
        (PLAIN, RULES, False),
        (RULES, RULES.replace('subscribe = "token"\n', ""), False),
        (COUNTED, COUNTED.replace("1000", "10"), False),
        (CONFIG, CONFIG.replace("[limits]\n", "[limits]\nurl_bytes = 9000\n"), False),
        (COUNTED, COUNTED.replace("500", "200"), True),
        (RULES, PLAIN, True),
        (RULES, COUNTED, True),
        (RULES, RULES + LOCATION, True),
        (RULES, PLAIN.replace('match = "news"', 'match = "sport"'), True),
    ],
)
def test_an_ordinary_edit_in_place_needs_no_signal(watch, path, monkeypatch, before, after, rests, newline):
    monkeypatch.setattr(watching, "REST_SECONDS", 0)
    path.write_text(before)
    watcher = watch(path)
    path.write_text(after, newline=newline)
    assert not (rests and watcher.look(False))
    assert watcher.look(False) and watcher.reloads.faults == ()
    assert watcher.reloads.settings.digest == parse_config(after).digest
    assert not watcher.look(False)


def test_a_script_that_pauses_while_it_adds_a_location_opens_nothing(watch, path, monkeypatch):
    monkeypatch.setattr(watching, "REST_SECONDS", 3600)
    path.write_text(RULES)
    watcher = watch(path)
    path.write_text(RULES + LOCATION)
    assert not watcher.look(False) and not watcher.look(False)
    path.write_text(RULES + LOCATION + GUARD)
    assert not watcher.look(False)
    assert watcher.look(True) and watcher.reloads.settings.locations[0].authorize_url


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (COUNTED, COUNTED[:-1]),
        (RULES, RULES.replace("1000", "2000").partition('subscribe = "token"')[0]),
        (RULES, RULES.partition('match = "private')[0] + 'match = "inserted:*"\n'),
        (
            RULES
            + LOCATION
            + 'host = "staff"\nallow = ["::1"]\n'
            + LOCATION
            + 'allow = ["::2"]\nhost = "www"\n',
            RULES + LOCATION + 'host = "staff"\n',
        ),
        (RULES, PLAIN + "# only members may re"),
        (RULES, PLAIN.ljust(4096, "\n")),
        ("[limits]\nundo_seconds = 0\n" + PLAIN, "[limits]\nundo_seconds = 0\n" + COUNTED),
    ],
)
def test_an_edit_that_looks_cut_waits_for_a_signal(watch, path, before, after):
    path.write_text(before)
    watcher = watch(path)
    path.write_text(after)
    assert watcher.look(False) and "half written" in watcher.reloads.faults[0]
    assert watcher.reloads.settings.digest == parse_config(before).digest


def test_a_swapped_link_is_noticed_as_kubernetes_makes_it(watch, tmp_path):
    for version, text in ("a", CONFIG), ("b", CONFIG.replace("1000", "2000")):
        (tmp_path / version).mkdir()
        (tmp_path / version / "rules.toml").write_text(text)
        os.utime(tmp_path / version / "rules.toml", (1, 1))
    (tmp_path / "..data").symlink_to("a")
    (tmp_path / "rules.toml").symlink_to("..data/rules.toml")
    watcher = watch(tmp_path / "rules.toml")
    assert not watcher.look(False)
    (tmp_path / "..data_tmp").symlink_to("b")
    (tmp_path / "..data_tmp").replace(tmp_path / "..data")
    assert watcher.look(False) and watcher.reloads.settings.rules.of("news").keep_messages == 2000


def test_a_file_is_left_alone_until_it_is_quiet(watch, path, monkeypatch):
    watcher = watch(path)
    monkeypatch.setattr(watching, "QUIET_SECONDS", 3600)
    path.write_text(CONFIG + "\n")
    assert not watcher.look(False) and watcher.look(True)


def test_a_file_that_is_open_for_writing_waits(watch, path):
    watcher = watch(path)
    with path.open("w") as file:
        print(CONFIG.replace("1000", "20000"), file=file, flush=True)
        if not files.is_being_written(path):
            pytest.skip("this system has no leases")
        assert not watcher.look(False)
    assert watcher.look(False) and not watcher.reloads.faults


@pytest.mark.parametrize("text", ["", "short", KEY[:-3]])
def test_a_bad_secret_file_keeps_the_old_keys_and_holds_up_no_config(watch, path, text):
    watcher = watch(path)
    path.with_name("key").write_text(text)
    path.write_text(CONFIG.replace("1000", "20000"))
    assert watcher.look(False) and watcher.reloads.failed == 1
    now = watcher.reloads.settings
    assert (now.secrets.api_keys, now.rules.of("news").keep_messages) == ([KEY.encode()], 20000)


def test_a_secret_that_appears_in_the_folder_is_noticed(watch, path, monkeypatch):
    monkeypatch.delenv("TAILRACE_API_KEY_FILE")
    monkeypatch.setenv("TAILRACE_SECRETS_DIR", str(path.parent / "mistyped"))
    with pytest.raises(SetupError, match="TAILRACE_SECRETS_DIR"):
        watch(path)
    monkeypatch.setenv("TAILRACE_SECRETS_DIR", str(path.parent))
    watcher = watch(path)
    assert not watcher.reloads.settings.secrets.api_keys
    path.with_name("TAILRACE_API_KEY").write_text(KEY)
    assert watcher.look(False) and watcher.reloads.settings.secrets.api_keys == [KEY.encode()]


def test_a_missing_config_holds_up_no_secret(watch, path):
    watcher = watch(path)
    path.unlink()
    path.with_name("key").write_text("a-wholly-different-key")
    assert watcher.look(False) and watcher.reloads.settings.secrets.api_keys == [b"a-wholly-different-key"]


def test_a_digest_follows_the_meaning_in_any_process_and_covers_no_credential():
    digest = parse_config(CONFIG).digest
    for same in CONFIG.replace('"1h"', '"60m" # comment'), CONFIG.replace("/auth", "/auth?key=hunter2"):
        assert parse_config(same).digest == digest
    for old, new in ("1000", "1001"), ("/sub/", "/bus/"), ("authorize_url", "subscribe_url"), ("6048", "1"):
        assert parse_config(CONFIG.replace(old, new)).digest != digest
    program = f"from tailrace_shared.config.file import *; print(parse_config({CONFIG!r}).digest)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == digest


def locations(*tables):
    text = "".join(f'[[locations]]\nprotocol = "nchan"\nrole = "subscriber"\n{each}\n' for each in tables)
    return parse_config(f'[[channels]]\nmatch = "*"\n{text}').locations


SUB = 'path = "/sub/{channel}"\n'
GUARD = 'authorize_url = "https://example.com/auth"\n'


@pytest.mark.parametrize(
    ("before", "after", "stays"),
    [
        (SUB, [SUB + 'subscriber_timeout = "1m"'], True),
        (SUB + GUARD, [SUB], True),
        (SUB + 'allow = ["10.1.0.0/16"]', [SUB + 'allow = ["::1", "10.0.0.0/8"]'], True),
        (SUB, ['path = "/other/{channel}"\n' + GUARD, SUB], True),
        (SUB, [SUB, 'path = "/sub/private/{channel}"\n' + GUARD], True),
        (SUB, ['path = "/sub/private/{channel}"\n' + GUARD, SUB], False),
        (SUB, ['path_regex = "private(?P<channel>.*)"\n' + GUARD, SUB], False),
        (SUB, [SUB + "max_channel_subscribers = 1\nclient_max_body_size = 100"], True),
        (SUB, [SUB + GUARD], False),
        (SUB, [SUB + 'channel = "site:{channel}"'], False),
        (SUB, [SUB + 'access_control_allow_origin = "https://example.com"'], False),
        (SUB + 'allow = ["10.0.0.0/8"]', [SUB + 'allow = ["10.1.0.0/16"]'], False),
    ],
)
def test_a_location_keeps_its_clients_only_if_it_would_admit_them_all(before, after, stays):
    lineage = Lineage(old := locations(before))
    lineage.follow(reusing(old, locations(*after)))
    assert (old[0] in lineage.heirs and allows_all(lineage.heirs[old[0]], old[0])) == stays
