"""Reading nginx's files however they were saved, and saying what is wrong with them."""

import pytest

CONFIG = """# caf\u00e9
http {
    include mime.types;
    gzip on;
    server {
        location /sub { nchan_subscriber; nchan_channel_id "caf\u00e9"; }
    }
}"""
SUB = "nchan_subscriber; nchan_channel_id a;"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_however_it_was_saved(migrate, encoding, newline):
    result = migrate(CONFIG.replace("\n", newline).encode(encoding))
    assert (result.status, result.channels("/sub")) == (0, ["caf\u00e9"])
    assert [line.split(": ")[:2] for line in result.said.splitlines()] == [
        ["nginx.conf:3", "include mime.types"],
        ["nginx.conf:4", "gzip"],
        ["Carried 1 location."],
    ]


def test_includes_are_followed_in_order_from_the_first_files_folder(migrate, tmp_path):
    (tmp_path / "sites").mkdir()
    for name in "ba":
        (tmp_path / f"sites/{name}.conf").write_text(
            f"location ~ /s {{ include role; nchan_channel_id {name}; }}"
        )
    (tmp_path / "role").write_text("nchan_subscriber;\netag off;")
    result = migrate("server { include sites/*.conf; include none/*; }")
    assert (result.status, result.channels("/s")) == (0, ["a"])
    assert "role:2: etag: not carried" in result.said


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (f"server {{\nlocation /s {{ {SUB} }}", 'nginx.conf:2: unexpected end of file, expecting "}"'),
        (f"location /s {{ {SUB}\nfrob x }} deny all;", 'nginx.conf:2: a ";" is missing before "}"'),
        (f"location /s {{ {SUB} }}\ndeny all", "nginx.conf:2: unexpected end"),
        (f"location /s {{ {SUB} }}\nauth_basic 'x;", "nginx.conf:2: unexpected end"),
        (
            f"gzip on\ndeny all; location /s {{ {SUB} }}",
            'nginx.conf:1: invalid number of arguments in "gzip"',
        ),
        ("include nginx.conf;", "does a file include itself?"),
        ("a {" * 5000 + "}" * 5000, "nginx.conf:1: "),
        (b"# caf\xe9", "byte 5 is not UTF-8"),
        ("", "has no location that Nchan or push stream serves"),
    ],
    ids=range(9),
)
def test_a_bad_file_prints_no_config_and_names_the_cause(migrate, config, cause):
    result = migrate(config)
    assert (result.status, result.text) == (1, "") and cause in result.said


def test_the_configs_text_stays_text(migrate):
    path = "/a\\n[[channels]]\x1b[2J\u202e'"
    result = migrate(f'location "{path}" {{ {SUB} }} location "/b{path}" {{ root "secret"; }}')
    assert len(result.document["channels"]) == 1
    assert result.locations[0]["path"] == path.replace("\\n", "\n") + "*"
    assert not {"\x1b", "\u202e"} & set(result.text + result.said)
    assert len(result.said.splitlines()) == 2 and "secret" not in result.said
