"""What Nchan got from being inside nginx, with nginx in front of us instead."""

import pytest

from tests.support import Site
from tests.support.differential import Client, Nginx, installed_module, migrated
from tests.support.waiting import PATIENCE

from .steps import EVENTS, after, publish

CONF = """
server {
    location = /pub { nchan_publisher; nchan_channel_id $arg_id; }
    location = /sub { nchan_subscriber; nchan_channel_id $arg_id; }
}
"""
FRONT = """
server {{
    listen 127.0.0.1:@PORT@;
    gzip on;
    gzip_types *;
    location = /sub {{ proxy_pass {edge}; }}
    location = /mine {{ proxy_pass @SITE@; }}
}}
"""


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return migrated(tmp_path_factory.mktemp("migrate"), CONF)


@pytest.fixture
def c(watch, shared_stack, tmp_path, config):
    stack = watch(shared_stack(config=config))
    front, module = FRONT.format(edge=stack.edge.url), installed_module("ngx_nchan_module")

    def port_of(target):
        return (stack.writer if target.startswith("/pub") else nginx).port

    with (
        Site(lambda _: (200, b"", {"X-Accel-Redirect": "/sub?id=hidden"})) as site,
        Nginx(tmp_path, front, module, site=site.url) as nginx,
        Client("test", port_of, lambda _, text: text, site, PATIENCE) as client,
    ):
        yield client


def test_a_poll_keeps_its_position_under_gzip(c):
    """nginx drops an unquoted Etag from what it compresses."""
    bodies, position = ["first" * 100, "second" * 100], {}
    publish(c, "zipped", *bodies, headers={"Content-Type": "text/plain"})
    for body in bodies:
        answer = c.ask(None, "GET", "/sub?id=zipped", position | {"Accept-Encoding": "gzip"})
        position = after(answer)
        assert answer.body == body.encode()


def test_the_application_can_redirect_a_subscriber_to_its_channel(c):
    stream = c.stream(None, "/mine", EVENTS)
    publish(c, "hidden", "one")
    assert stream.read(b"one\n\n").endswith(b"data: one\n\n")
