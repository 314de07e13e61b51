"""Our first match is the location that a real nginx chooses, and none where nginx chooses another kind."""

import re
from http.client import HTTPConnection
from itertools import count, product
from random import Random

import pytest

from tests.support import free_port
from tests.support.migrating import Migrated

PATHS = ["/" + "".join(letters) for size in range(5) for letters in product("ab", repeat=size)] + [
    "/A",
    "/aB",
]
EXPRESSIONS = ["~ a$", "~ ^/ab", "~* ^/a", "~ (b)b", "~ ^/b|aa", "~* b$", "~ ^/aa?b"]
NAMES = ["a.test", "*.a.test", ".b.test", "x.a.test www.*", "*.x.a.test"]
HOSTS = ["a.test", "x.a.test", "y.a.test", "y.x.a.test", "b.test", "www.b.test", "www.c", "other"]


def locations(random, numbers, within="/", depth=0, only_expressions=False):
    """Each has a mark, <N> or <closed>, in place of its content."""
    blocks = []
    longer = [
        path for path in PATHS if path.startswith(within) and len(path) <= len(within) + 2 and path.islower()
    ]
    paths = [] if only_expressions else random.sample(longer, min(len(longer), random.randint(0, 3)))
    heads = [f"{random.choice(['', '', '^~', '='])} {path}" for path in paths]
    for head in heads + random.sample(EXPRESSIONS, random.randint(0, 2)):
        modifier, name = head.split(" ")
        if depth < 2 and modifier != "=" and random.random() < 0.5:
            inner = locations(random, numbers, name, depth + 1, modifier.startswith("~"))
        else:
            inner = ""
        mark = next(numbers) if random.random() < 0.75 else "closed"
        blocks.append(f"location {head} {{ <{mark}> {inner} }}\n")
    random.shuffle(blocks)
    return "".join(blocks)


def compare(nginx, folder, port, config, hosts, paths):
    nginx(re.sub(r"<(\w+)>", r"return 200 \1;", config), port)
    served = re.sub(r"<(\d+)>", r"nchan_subscriber; nchan_channel_id \1;", config)
    ours = Migrated(folder, served.replace("<closed>", "nchan_subscriber off;"))
    assert ours.status == 0, ours.said
    connection = HTTPConnection("127.0.0.1", port)
    chosen = set()
    for host, path in product(hosts, paths):
        connection.request("GET", path, headers={"Host": host})
        body = connection.getresponse().read().decode()
        assert ours.channels(path, host=host) == ([body] if body.isdigit() else None), (host, path)
        chosen.add(body)
    connection.close()
    assert len(chosen) > len(hosts)


@pytest.mark.parametrize("seed", range(2))
def test_locations_in_random_nests(nginx, tmp_path, seed):
    port, random, numbers = free_port(), Random(seed), count()
    hosts = [f"site{number}" for number in range(40)]
    servers = [
        f"server {{ listen 127.0.0.1:{port}; server_name {host};\n{locations(random, numbers)} }}"
        for host in hosts
    ]
    compare(nginx, tmp_path, port, f"server {{ listen 127.0.0.1:{port}; }}" + "".join(servers), hosts, PATHS)


@pytest.mark.parametrize("default", range(3))
def test_servers_by_name(nginx, tmp_path, default):
    port = free_port()
    servers = [
        f"""server {{ listen 127.0.0.1:{port} {"default_server" * (number == default)}; server_name {name};
            location /all {{ <{number}> }} location /only{number} {{ <1{number}> }} }}"""
        for number, name in enumerate(NAMES)
    ]
    compare(
        nginx, tmp_path, port, "".join(servers), HOSTS, ["/all", *[f"/only{n}" for n in range(len(NAMES))]]
    )
