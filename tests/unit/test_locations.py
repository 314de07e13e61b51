"""Which location a request reaches, and which channels it names there."""

import pytest

from tailrace_shared.config.file import parse_config
from tailrace_shared.config.settings import InForce, Secrets, Settings
from tailrace_shared.http.locations import Locations
from tailrace_shared.http.proxies import Proxies
from tailrace_shared.http.request import Request
from tailrace_shared.model.problems import Problem, SetupError

SUBSCRIBER = 'protocol = "nchan"\nrole = "subscriber"\n'


def config(*tables):
    return parse_config(
        '[[channels]]\nmatch = "*"\n' + "".join(f"[[locations]]\n{each}\n" for each in tables)
    )


def locate(target, *tables, headers=None):
    parsed = config(*tables)
    in_force = InForce(Settings(parsed.rules, parsed.limits, Secrets(), parsed.locations))
    locations = Locations(in_force, Proxies(), {"nchan": lambda located: located}, True)
    return locations.find(Request(b"GET", target, headers or {}, "10.0.0.1", False, True))


@pytest.mark.parametrize(
    ("keys", "target", "channels"),
    [
        ('path = "/sub/{channel}"', b"/sub/a%20b/c", ["a b/c"]),
        ('path = "/sub/{channel}"', b"//x/../sub/./a", ["a"]),
        ('path = "/sub/{channel}"', b"/sub/", []),
        ('path = "/sub/{channel}"\nchannel = "site:{channel}"', b"/sub/a,,b", ["site:a", "site:b"]),
        ('path = "/sub*"\nchannel = "{arg.id}"', b"/subway?xid=0&ID=a+b%21&id=c", ["a+b!"]),
        ('path = "/s"\nchannel = ["{header.X-Room}", "{{{cookie.user}}}"]', b"/s", ["lobby", "{ann}"]),
        ("path_regex = '/(\\w+)/(?P<id>\\d+)$'\nchannel = '{path.1}-{path.id}'", b"/x/post/7", ["post-7"]),
        ('path = "/s"\nhost = "*.example.com"\nchannel = "{host}"', b"/s", ["www.example.com"]),
    ],
)
def test_a_request_names_its_channels(keys, target, channels):
    headers = {b"x-room": b"lobby", b"cookie": b"a=1; user=ann", b"host": b"WWW.example.com.:8080"}
    assert locate(target, SUBSCRIBER + keys, headers=headers).channels(",") == channels


@pytest.mark.parametrize("target", [b"/sub", b"/sub/../private", b"/sub/%2e%2e/private", b"/exact/more"])
def test_other_paths_have_no_location(target):
    tables = SUBSCRIBER + 'path = "/sub/{channel}"', SUBSCRIBER + 'path = "/exact"\nchannel = "c"'
    assert locate(target, *tables) is None


def test_a_writers_location_hides_a_later_one_on_the_edge():
    publisher = 'protocol = "nchan"\nrole = "publisher"\npath = "/pub/{channel}"'
    with pytest.raises(Problem, match="served by the writer"):
        locate(b"/pub/a", publisher, SUBSCRIBER + 'path = "/{channel}"')


def test_an_edge_serves_only_the_networks_that_a_location_allows():
    table = SUBSCRIBER + 'path = "/{channel}"\nallow = '
    assert locate(b"/a", table + '["::1", "10.0.0.0/8"]').channels() == ["a"]
    for networks in ('"10.0.0.2"', "[]"):
        with pytest.raises(Problem, match="does not allow"):
            locate(b"/a", table + networks)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('path = "/{channel}"\nrole = "subscriber"', "has no protocol"),
        ('path = "/{channel}"\nprotocol = "Nchan"', "has no role"),
        (SUBSCRIBER, "needs either path or path_regex"),
        (SUBSCRIBER + 'path = "/sub"', "names no channel"),
        (SUBSCRIBER + 'path = "/{channel}/x"', "may end in {channel}"),
        (SUBSCRIBER + 'path_regex = "("', "not a regular expression"),
        (SUBSCRIBER + 'path_regex = "/(a)"\nchannel = "{path.2}"', "no such group"),
        (SUBSCRIBER + 'path = "/s"\nchannel = "{args.id}"', "not one of the variables"),
        (SUBSCRIBER + 'path = "/{channel}"\nalow = []', "did you mean 'allow"),
    ],
)
def test_a_wrong_location_is_refused_with_its_cause(table, cause):
    with pytest.raises(SetupError, match=cause):
        config(table)


def test_a_location_with_when_takes_only_the_requests_that_have_its_values():
    live = SUBSCRIBER + 'path = "/s"\nchannel = "live"\nwhen = {"arg.mode" = "on"}'
    rest = SUBSCRIBER + 'path = "/s"\nchannel = "rest"'
    assert locate(b"/s?mode=on", live, rest).channels() == ["live"]
    assert locate(b"/s?mode=off", live, rest).channels() == locate(b"/s", live, rest).channels() == ["rest"]


@pytest.mark.parametrize("target", [b"/open#/../private", b"/open?id=a#b"])
def test_a_fragment_cannot_lead_past_the_guards_of_an_nginx_in_front(target):
    with pytest.raises(Problem, match="cannot hold #"):
        locate(target, SUBSCRIBER + 'path = "/{channel}"')


def test_a_proxy_that_is_not_trusted_does_not_lend_its_allowed_address():
    table = SUBSCRIBER + 'path = "/{channel}"\nallow = "10.0.0.0/8"'
    assert locate(b"/a", table, headers={b"x-forwarded-for": b"10.0.0.7"}).channels() == ["a"]
    for forwarded in (b"192.0.2.1", b"10.0.0.7, 192.0.2.1", b"unknown"):
        with pytest.raises(Problem, match="does not allow"):
            locate(b"/a", table, headers={b"x-forwarded-for": forwarded})
