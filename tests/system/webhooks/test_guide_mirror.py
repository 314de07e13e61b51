"""The SQL mirror of docs/start/guide.md, run as it is printed but for its ports."""

import json
import random
import re
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime

import httpx
import pytest
from standardwebhooks import Webhook

from tailrace import Client
from tests.support import API_KEY, CHECKOUT, Process, clean_environment, free_port, wait_until
from tests.support.receivers import HOOK_ENV, HOOK_SECRET

SECTION = (CHECKOUT / "docs/start/guide.md").read_text("utf-8").partition("## A copy in your own database")[2]
RULE = '[[channels]]\nmatch = "comments:*"\nfirehose = true\n'
CHANNELS = ["comments:hello", "comments:a/b", "comments:é'"]


def block(language):
    return re.search(rf"(?ms)^```{language}\n(.*?)^```", SECTION)[1]


class Mirror:
    def __init__(self, folder, build_stack):
        port, self.database = free_port(), folder / "comments.db"
        self.stack = build_stack(
            config=RULE + block("toml").replace("5001", str(port)), env=HOOK_ENV, edges=0
        )
        (folder / "mirror.py").write_text(
            block("python").replace("8081", str(self.stack.writer.port)), "utf-8"
        )
        command = [sys.executable, "-m", *re.search("`(flask .*) 5001`", SECTION)[1].split(), port]
        env = clean_environment(HOOK_ENV | {"TAILRACE_API_KEY": API_KEY})
        self.site = self.stack.own(
            Process(command, port=port, log_path=folder / "site.log", env=env, cwd=folder)
        )
        self.client = Client(writer=self.stack.writer.url, api_key=API_KEY)
        self.chance = random.Random(1)

    def change(self, times):
        """Posts, edits and retractions, each with text of its own."""
        for _ in range(times):
            channel, data = self.chance.choice(CHANNELS), {"text": f"'{self.chance.random()}"}
            messages, action = self.client.history(channel).messages, self.chance.random()
            if action < 0.6 or not messages:
                self.client.publish(channel, data, sender="ann")
            elif action < 0.85:
                self.client.edit(channel, self.chance.choice(messages).id, data)
            else:
                self.client.retract(channel, self.chance.choice(messages).id)

    def rows(self):
        with closing(sqlite3.connect(self.database)) as db:
            found = db.execute("SELECT channel, id, sender, data FROM comments").fetchall()
        return {(channel, id): (sender, json.loads(data)) for channel, id, sender, data in found}

    def check(self):
        wait_until(lambda: self.client.webhooks()[0].lag == 0, "the webhook to catch up", timeout=60)
        history = [message for channel in CHANNELS for message in self.client.iter_history(channel)]
        assert history
        assert self.rows() == {(each.channel, each.id): (each.sender, each.data) for each in history}


@pytest.fixture
def mirror(tmp_path, build_stack):
    mirror = Mirror(tmp_path, build_stack)
    with mirror.client:
        mirror.site.start()
        mirror.change(20)
        mirror.check()
        yield mirror


def test_the_database_equals_history_although_the_site_and_the_writer_are_killed(mirror):
    mirror.change(30)
    mirror.site.kill()
    mirror.change(30)
    mirror.site.start()
    mirror.check()

    with mirror.site.paused():  # it stores this request once the writer is dead, and gets it again
        mirror.change(30)
        mirror.client.erase(CHANNELS[1])
        mirror.change(10)
        mirror.stack.writer.kill()
    mirror.stack.writer.restart()
    mirror.change(30)
    mirror.check()


def test_the_database_equals_history_after_repeats_and_a_gap(mirror):
    forged = {"events": [{"type": "deleted", "channel": CHANNELS[0], "id": "9999999999999-1"}]}
    url = f"http://127.0.0.1:{mirror.site.port}/hook"
    assert httpx.post(url, json=forged, trust_env=False).status_code == 401
    body, now = json.dumps({"events": [{"type": "occupied", "channel": CHANNELS[0]}]}), datetime.now(UTC)
    signed = {"webhook-id": "1", "webhook-timestamp": str(int(now.timestamp()))}
    signed["webhook-signature"] = Webhook(HOOK_SECRET).sign("1", now, body)
    assert httpx.post(url, content=body, headers=signed, trust_env=False).status_code == 204
    mirror.change(30)
    mirror.client.erase(CHANNELS[1])
    mirror.change(5)
    mirror.check()
    mirror.client.move_webhook("mirror", "0")
    mirror.check()

    mirror.stack.redis.call("FLUSHALL")
    mirror.client.publish(CHANNELS[0], {"text": "the only one"})
    wait_until(lambda: len(mirror.rows()) == 1, "the site to read its threads again")
    mirror.check()
