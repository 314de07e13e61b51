"""A terminal, and a stand-in for the root folder of a host that is tuned for a million connections."""

import pytest

from tests.support.terminal import Terminal

TUNED = {
    "self/limits": "Max processes   9   9   processes\nMax open files    1024    524288    files",
    "meminfo": "MemTotal:       32000000 kB\nMemFree:  1 kB",
    "sys/fs/nr_open": "1048576",
    "sys/fs/file-max": "9223372036854775807",
    "sys/fs/epoll/max_user_watches": "7000000",
    "sys/net/core/somaxconn": "65535",
    "sys/net/ipv4/tcp_max_syn_backlog": "65535",
    "sys/net/ipv4/tcp_syncookies": "0",
    "sys/net/ipv4/ip_local_port_range": "10000\t65535",
    "sys/net/ipv4/tcp_mem": "1000000\t1500000\t2000000",
    "sys/net/netfilter/nf_conntrack_max": "2097152",
}


@pytest.fixture
def root(tmp_path):
    for name, text in TUNED.items():
        path = tmp_path / "root/proc" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    return tmp_path / "root"


@pytest.fixture
def terminal(tmp_path):
    return Terminal(tmp_path)


@pytest.fixture
def lane():
    """The contract suite shows that the lanes are alike."""
    return "fast"
