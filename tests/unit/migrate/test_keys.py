"""What the modules' directives become."""

import pytest

SUB = "nchan_subscriber; nchan_channel_id $arg_id;"
PUB = "nchan_publisher; nchan_channel_id $arg_id;"


@pytest.mark.parametrize(
    ("location", "directives", "channels"),
    [
        ("/sub", "nchan_channel_id $arg_id;", ["7"]),
        ("~ ''", "nchan_channel_id any;", ["any"]),
        (r"~ /sub/(\w+)/(\w+)$", "nchan_channel_id $2 $1;", ["b", "a"]),
        (r"~* ^/SUB/(?<room>[[:alpha:]]+)/", "nchan_channel_id room:$room;", ["room:a"]),
        (r"~/sub/(?'x'.)", 'nchan_channel_id "{${x}}";', ["{a}"]),
        ("/sub", "nchan_channel_id $http_x_user-$cookie_team all;", ["ann-red", "all"]),
        ("/sub", "set $a u$arg_id; set $b $a.$a; set $a no; nchan_channel_id $b $a;", ["u7.u7", "no"]),
        ("/sub", "set $push_channel_id $arg_id;", ["7"]),
        ("/sub", "nchan_channel_id x; nchan_sub_channel_id y;", ["y"]),
        ("/sub", 'nchan_channel_id_split_delimiter "."; nchan_channel_id $arg_id.all;', ["7", "all"]),
        ("/sub", 'nchan_channel_id a; if ($arg_id = "7") { nchan_channel_id b; }', ["b"]),
        ("/sub", 'nchan_channel_id a; if ($arg_id = "8") { nchan_channel_id b; }', ["a"]),
    ],
)
def test_the_ways_to_name_a_channel(migrate, location, directives, channels):
    result = migrate(f"location {location} {{ nchan_subscriber; {directives} }}")
    assert (result.status, "not carried" in result.said) == (0, False)
    assert result.channels("/sub/a/b?id=7", x_user="ann", cookie="team=red") == channels


def test_a_location_inherits_from_http_and_its_server(migrate):
    result = migrate("""http { nchan_subscriber_timeout 90; nchan_max_channel_id_length 9;
        server { set $site shop; nchan_channel_id $site; nchan_subscriber_timeout 1m30s;
            location /sub { nchan_subscriber es long-poll; nchan_subscriber_first_message -3; } } }""")
    assert result.locations == [
        {
            "path": "/sub*",
            "protocol": "nchan",
            "role": "subscriber",
            "channel": "shop",
            "transports": ["eventsource", "longpoll"],
            "subscriber_first_message": -3,
            "subscriber_timeout": "90s",
            "max_channel_id_length": 9,
        }
    ]


def test_the_older_push_directives(migrate):
    result = migrate("""push_message_timeout 2h; push_max_message_buffer_length 5;
        location /pub { push_publisher; set $push_channel_id $arg_id; push_channel_group old; }
        location /sub { push_subscriber interval-poll; set $push_channel_id $arg_id; push_channel_group old;
            push_authorized_channels_only on; push_subscriber_concurrency broadcast; }""")
    subscriber = result.located("/sub").location
    assert (subscriber.transports, subscriber.subscribe_existing_channels_only) == (("intervalpoll",), True)
    assert (result.status, result.kept("old/a")) == (0, (5, 7200))
    assert "nginx.conf:4: push_subscriber_concurrency: not carried" in result.said


def test_push_streams_templates_keep_every_character(migrate, tmp_path):
    (tmp_path / "head.html").write_text("<html>\n'{x}'")
    result = migrate(r"""push_stream_ping_message_interval 10s; default_type text/html;
        location ~ /ws/(.*) { push_stream_subscriber WebSocket; push_stream_channels_path $1/all;
            push_stream_message_template "{\"text\":\"~text~\",\"d\":\"\\\d$\"}\r\n";
            push_stream_header_template_file head.html; push_stream_websocket_allow_publish on; }""")
    location = result.located("/ws/a").location
    assert location.message_template == '{"text":"~text~","d":"\\\\d$"}\r\n'
    assert (location.header_template, location.default_type) == ("<html>\n'{x}'", "text/html")
    assert (location.role, location.store_messages, location.ping_message_interval) == (
        "pubsub",
        False,
        10_000,
    )
    assert result.channels("/ws/a") == ["a", "all"]


def test_each_modules_own_retention(migrate):
    assert migrate(f"location /pub {{ {PUB} }}").kept("a") == (10, 3600)
    publisher = "location /pub { push_stream_publisher admin; push_stream_channels_path $arg_id; %s }"
    stored = migrate(publisher % "push_stream_store_messages on;")
    assert stored.kept("a") == (None, 1800) and stored.locations[0]["admin"]
    assert migrate(publisher % "").locations[0]["store_messages"] is False


def test_publishers_with_different_retention(migrate):
    result = migrate("""
        location /a { nchan_publisher; nchan_channel_id $arg_id; nchan_message_buffer_length 3; }
        location /b { nchan_publisher; nchan_channel_id $arg_id; nchan_message_timeout 1d; }
        location /c { nchan_publisher; nchan_channel_id news:$arg_id; nchan_message_buffer_length 99; }
        location /d { nchan_publisher; nchan_channel_id $arg_id; nchan_channel_group g;
            nchan_store_messages off; }
        location /e { nchan_publisher; nchan_channel_id log; nchan_message_timeout 0; }""")
    assert [result.kept(name) for name in ("x", "news:x", "log")] == [
        (10, 86400),
        (99, 3600),
        (10, 365 * 86400),
    ]
    assert result.kept("g/x") == (100, 60)
    assert not result.located("/d", on_edge=False).location.store_messages
    assert "nginx.conf:2: location /a: other locations publish to * too" in result.said


def test_v1_stays_closed_and_no_posting_default_is_in_the_way(migrate):
    result = migrate("""location /a { nchan_pubsub; nchan_channel_id a; }
        location /b { nchan_pubsub; nchan_channel_id b; client_max_body_size 32k; }""")
    a, b = map(result.settings.rules.of, "ab")
    assert (a.subscribe, a.publish, a.rate_limit, a.client_events) == ("token", "backend", None, None)
    assert (a.post_bytes, b.post_bytes, result.settings.limits.channels_per_connection) == (2**20, 2**15, 255)
    assert [each.get("client_max_body_size") for each in result.locations] == [None, "32KiB"]


@pytest.mark.parametrize(("size", "most"), [("4M", 4 * 2**20), ("0", 16 * 2**20), ("1g", 16 * 2**20)])
def test_large_bodies_need_blobs(migrate, size, most):
    result = migrate(f"client_max_body_size {size}; location /pub {{ {PUB} }}")
    assert result.settings.limits.message_bytes == most and "--blobs" in result.said


def test_two_modules_keep_their_own_channels(migrate):
    result = migrate(f"""location /n {{ {PUB} }} location /g {{ {PUB} nchan_channel_group $arg_g; }}
        location /p {{ push_stream_publisher; push_stream_channels_path $arg_id;
            push_stream_store_messages on; }}""")
    assert [each.get("channel_group") for each in result.locations] == ["nchan", "nchan:{arg.g}", None]
    assert [result.kept(name) for name in ("nchan/a", "nchan:g/a", "a")] == [
        (10, 3600),
        (10, 3600),
        (None, 1800),
    ]


@pytest.mark.parametrize(
    ("uri", "target", "url"),
    [
        ("/auth", "= /auth { proxy_pass http://app/check;", "http://10.0.0.5:81/check"),
        ("/auth", "/au { proxy_pass http://app;", "http://10.0.0.5:81/auth"),
        ("/auth/$arg_id", "/auth/ { proxy_pass https://a.test/x/;", "https://a.test/x/{arg.id}"),
        ("/auth/b", "~ ^/auth/(.) { proxy_pass http://a.test/$1?c=$arg_id;", "http://a.test/b?c={arg.id}"),
        ("/auth", "/auth { proxy_pass http://a.test/$arg_id;", "http://a.test/{arg.id}?"),
    ],
)
def test_a_subrequest_is_followed_to_the_application(migrate, uri, target, url):
    result = migrate(f"""upstream app {{ server 10.0.0.4 down; server 10.0.0.5:81; }}
        location {target} internal; proxy_set_header Content-Length ""; proxy_set_header Host $host;
            proxy_set_header X-Channel $nchan_channel_id; }}
        location /sub {{ {SUB} nchan_authorize_request {uri}; }}""")
    [location] = result.locations
    assert (result.status, location["authorize_url"]) == (0, url)
    assert location["authorize_headers"] == {"Host": "{host}", "X-Channel": "{nchan_channel_id}"}
    assert "nginx.conf:4: nchan_authorize_request: authorize_url sees cookies" in result.said


@pytest.mark.parametrize(
    ("call", "own"),
    [('proxy_set_header Cookie "";', ""), ("", "nchan_access_control_allow_origin https://a.test;")],
)
def test_origins_need_no_list_without_cookies_or_if_they_have_one(migrate, call, own):
    result = migrate(f"""location = /up {{ proxy_pass http://a.test; {call} }}
        location /ps {{ nchan_pubsub; nchan_channel_id c; {own}
            nchan_authorize_request /up; nchan_publisher_upstream_request /up; }}""")
    assert result.locations[0]["publisher_upstream_url"] == "http://a.test/up"
    assert "cookies" not in result.said


def test_a_cookie_that_names_the_channel_needs_the_origins_listed(migrate):
    result = migrate("location /sub { nchan_subscriber; nchan_channel_id $cookie_user; }")
    assert "nginx.conf:1: location /sub: a cookie names its channel" in result.said
