"""Nobody whom nginx kept out is let in."""

import pytest

SUB = "nchan_subscriber; nchan_channel_id $arg_id;"
PUB = "nchan_publisher; nchan_channel_id $arg_id;"
INHERITED = [
    'auth_basic "staff";',
    "auth_request /check;",
    "secure_link $arg_md5;",
    "valid_referers server_names;",
    "satisfy any;",
    "ssl_verify_client on;",
    "access_by_lua_block { if x then ngx.exit(403) end }",
    "if ($http_x_key != secret) { return 403; }",
    "return 403;",
    "rewrite ^/sub/private /elsewhere last;",
    "auth_ldap staff;",
    "more_clear_input_headers X-User;",
    "include missing.conf;",
    "deny nobody;",
]
OWN = [
    "internal;",
    "limit_except GET { deny all; }",
    "try_files /open =403;",
    "if ($cookie_user = '') { fastcgi_pass login; }",
    "if ($arg_id ~ ^staff) { nchan_authorize_request /check; }",
    "if ($arg_id = staff) { access_by_lua_file check.lua; }",
    "nchan_channel_group $remote_user;",
    "nchan_access_control_allow_origin $mapped;",
    "nchan_authorize_request /nowhere;",
    "nchan_subscriber_first_message oldest\n internal;",
]


@pytest.mark.parametrize("guard", INHERITED + OWN)
def test_a_guarded_location_is_left_out_and_no_broader_one_takes_its_paths(migrate, guard):
    result = migrate(f"location /sub {{ {SUB} }}\nlocation /sub/private {{ {SUB}\n{guard} }}")
    assert result.status == 1
    assert f"nginx.conf:3: {guard.split()[0].rstrip(';')}" in result.said
    assert "nginx.conf:2: location /sub/private: LEFT OUT" in result.said
    assert (result.channels("/sub?id=a"), result.channels("/sub/private?id=a")) == (["a"], None)


@pytest.mark.parametrize("guard", INHERITED)
def test_a_servers_guard_counts_for_its_locations(migrate, guard):
    result = migrate(f"server {{ {guard} location /sub {{ {SUB} }} }}")
    assert (result.status, result.locations) == (1, [])


@pytest.mark.parametrize(
    "config",
    [
        f"auth_basic staff; location /sub {{ {SUB} auth_basic off; }}",
        f"location /admin {{ auth_basic staff; auth_ldap x; }} location /sub {{ {SUB} }}",
        f"rewrite ^/old/(.*) /new/$1; try_files $uri =404; location /sub {{ {SUB} }}",
        f"server {{ return 301 /; }} server {{ listen 127.0.0.1:443; location /sub {{ {SUB} }} }}",
    ],
)
def test_a_guard_that_does_not_apply_is_only_reported(migrate, config):
    result = migrate(config)
    assert (result.status, result.channels("/sub?id=a")) == (0, ["a"]) and "not carried" in result.said


@pytest.mark.parametrize("ignored", ["auth_ldap", "{folder}/nginx.conf:2"])
def test_the_operator_may_ignore_a_directive(migrate, tmp_path, ignored):
    result = migrate(f"location /sub {{ {SUB}\nauth_ldap x; }}", "--ignore", ignored.format(folder=tmp_path))
    assert (result.status, result.channels("/sub?id=a")) == (0, ["a"])
    assert "nginx.conf:2: auth_ldap: not carried: --ignore" in result.said


@pytest.mark.parametrize(
    "script", ["if ($arg_key != secret) { set $name public; }", 'set $args "id=public"; set $name $arg_id;']
)
def test_a_channel_that_the_config_may_replace_is_not_guessed(migrate, script):
    result = migrate(
        f"location /sub {{ set $name $arg_id; {script} nchan_subscriber; nchan_channel_id $name; }}"
    )
    assert (result.status, result.locations) == (1, [])


@pytest.mark.parametrize(
    "target",
    [
        "fastcgi_pass 127.0.0.1:9000;",
        "proxy_pass http://unix:/run/app.sock;",
        "proxy_pass http://$host/check;",
        "proxy_pass http://a.test; if ($arg_id = staff) { return 403; }",
        "proxy_pass http://a.test; proxy_set_header X-User $ssl_client_s_dn;",
        "proxy_pass http://a.test; proxy_method POST;",
    ],
)
@pytest.mark.parametrize("call", ["nchan_authorize_request", "nchan_publisher_upstream_request"])
def test_a_check_that_cannot_be_called_the_same_way(migrate, call, target):
    result = migrate(
        f"location = /c {{ {target} }} location /ps {{ nchan_pubsub; nchan_channel_id c; {call} /c; }}"
    )
    assert (result.status, result.locations) == (1, [])


@pytest.mark.parametrize(
    ("rules", "allow", "said"),
    [
        ("", ["127.0.0.0/8", "::1"], "only loopback"),
        ("deny 127.0.0.0/9;", ["127.128.0.0/9", "::1"], "only loopback"),
        ("allow 10.0.0.0/8; allow ::1; deny all; allow 9.9.9.9;", ["10.0.0.0/8", "::1"], "Carried 1"),
        ("deny 10.0.0.1; allow 10.0.0.0/30; deny all;", ["10.0.0.0", "10.0.0.2/31"], "Carried 1"),
        ("allow 10.0.0.0/8;", ["10.0.0.0/8"], "no deny all"),
        ("deny all;", [], "Carried 1"),
    ],
)
@pytest.mark.parametrize("role", [PUB, "push_stream_channels_statistics;"])
def test_who_needs_no_key_on_the_writer(migrate, role, rules, allow, said):
    result = migrate(f"{rules} location /pub {{ {role} }}")
    assert (result.status, result.locations[0]["allow"]) == (0, allow) and said in result.said


def test_a_locations_allow_and_deny_replace_the_servers(migrate):
    result = migrate(f"deny all; location /sub {{ {SUB} allow 10.1.1.1; deny 10.0.0.0/8; }}")
    peers = ("10.1.1.1", "10.1.1.2", "11.0.0.1", "2001:db8::1")
    assert [bool(result.located("/sub", peer=peer)) for peer in peers] == [True, False, True, True]


def test_a_block_list_too_long_to_turn_around(migrate):
    result = migrate(
        "".join(f"deny {n % 200}.{n // 200}.3.4;" for n in range(5000)) + f"location /s {{ {SUB} }}"
    )
    assert (result.status, result.locations) == (1, []) and "over 1000 networks" in result.said


def test_a_path_that_nginx_gave_to_something_else_stays_closed(migrate):
    result = migrate(rf"location /sub {{ {SUB} }} location ~ \.php$ {{ deny all; }} location /sub/x {{ }}")
    assert result.status == 0
    assert [result.channels(f"/sub/{name}?id=a") for name in ("a", "a.php", "x")] == [["a"], None, None]


def test_an_expression_that_cannot_be_read_closes_what_it_might_match(migrate):
    result = migrate(
        rf"location ~ ^/sub/\p{{Lu}} {{ {SUB} }} location /sub {{ {SUB} }}".replace(
            r"^/sub/\p{Lu}", r'"^/sub/\p{Lu}"'
        )
    )
    assert (result.status, result.channels("/sub?id=a"), result.channels("/sub/A?id=a")) == (1, ["a"], None)


@pytest.mark.parametrize("guard", ["auth_basic staff;", "allow 10.0.0.1; deny all;"])
def test_a_server_on_another_port_does_not_open_a_guarded_path(migrate, guard):
    result = migrate(f"""server {{ listen 127.0.0.1:8080; location / {{ {SUB} }} }}
        server {{ listen 80; location /sub {{ {SUB} {guard} }} }}""")
    assert (result.channels("/other?id=a"), result.channels("/sub?id=a")) == (["a"], None)


def test_servers_that_each_guard_what_the_other_leaves_open(migrate):
    result = migrate(f"""server {{ listen 81; location /a {{ {SUB} }} location /b {{ {SUB} deny all; }} }}
        server {{ listen 82; location /a {{ {SUB} deny all; }} location /b {{ {SUB} }} }}""")
    assert (result.status, result.channels("/a?id=a"), result.channels("/b?id=a")) == (1, None, None)


def test_a_public_server_and_a_private_one_need_no_host(migrate):
    result = migrate(f"""server {{ listen 127.0.0.1:8080; location ~ /pub/(.+) {{ {PUB} }} }}
        server {{ server_name a.test; location / {{ }} location ~* /sub/(.+) {{ {SUB} }} }}""")
    assert result.status == 0 and "nginx.conf:1: listen 127.0.0.1:8080: not carried" in result.said
    assert (
        result.channels("/sub/x?id=a")
        == result.channels("/pub/x?id=a", on_edge=False, host="a.test")
        == ["a"]
    )


def test_a_condition_on_an_escaped_argument_still_holds(migrate):
    result = migrate(f"location /sub {{ {SUB} if ($arg_id = a%20b) {{ nchan_channel_id other; }} }}")
    assert result.channels("/sub?id=a%20b") == ["other"]


@pytest.mark.parametrize(
    ("paths", "said"),
    [("~ ^/v1/ws/(.+)", True), ("= /v1/publish", True), ("/v1/wsx", False), ("/v1/sub", False), ("/", False)],
)
def test_it_says_when_our_own_routes_take_a_locations_paths(migrate, paths, said):
    assert ("own routes come first" in migrate(f"location {paths} {{ {SUB} }}").said) == said
