"""The kernel's settings, read from a folder that stands in for `/`."""

import re
import resource
import shlex
import sys
from pathlib import Path

import pytest

from tailrace.doctor.system import Host
from tests.support import CHECKOUT
from tests.support.doctor import doctor, faults

MILLION = ["--connections", 1_000_000, "--workers", 8]


def problems(root, connections=1_000_000, workers=8):
    return {each.check: each for each in Host(root, connections, workers).findings() if each.verdict != "ok"}


def sysctl(root, name):
    return root / "proc/sys" / name.replace(".", "/")


@pytest.mark.parametrize(
    ("name", "value", "verdict"),
    [
        ("fs.nr_open", "125999", "fail"),
        ("fs.file-max", "1000000", "fail"),
        ("fs.epoll.max_user_watches", "800000", "fail"),
        ("net.core.somaxconn", "4096", "fail"),
        ("net.ipv4.tcp_max_syn_backlog", "2048", "fail"),
        ("net.ipv4.ip_local_port_range", "32768\t60999", "warn"),
        ("net.ipv4.tcp_mem", "287838\t383786\t575676", "fail"),
        ("net.netfilter.nf_conntrack_max", "262144", "fail"),
    ],
)
def test_a_low_setting_is_found_and_the_printed_fix_mends_it(root, name, value, verdict):
    sysctl(root, name).write_text(value)
    assert problems(root, connections=10_000) == {}
    [finding] = problems(root).values()
    assert (finding.check, finding.verdict) == (name, verdict)
    *command, assignment = shlex.split(finding.fix)
    assert command == ["sysctl", "-w"]
    fixed, _, advised = assignment.partition("=")
    sysctl(root, fixed).write_text(advised)
    assert problems(root) == {}


def test_the_hard_file_limit_counts_for_each_worker_less_its_reserve(root):
    limits = root / "proc/self/limits"
    limits.write_text("Max open files  1024  126000  files\n")
    assert problems(root) == {}
    assert problems(root, workers=7).keys() == {"file limit"}
    limits.write_text("Max open files  1024  125999  files\n")
    assert "LimitNOFILE=131072" in problems(root)["file limit"].fix
    limits.write_text("Max open files  1024  unlimited  files\n")
    assert problems(root) == {}


def test_the_limit_on_handshakes_counts_only_without_syn_cookies(root):
    sysctl(root, "net.ipv4.tcp_max_syn_backlog").write_text("128")
    cookies = sysctl(root, "net.ipv4.tcp_syncookies")
    cookies.write_text("1")
    assert problems(root) == {}
    cookies.unlink()
    assert problems(root)["net.ipv4.tcp_max_syn_backlog"].verdict == "fail"


def test_too_little_memory_fails(root):
    (root / "proc/meminfo").write_text("MemTotal: 4000000 kB\n")
    assert [(name, each.verdict) for name, each in problems(root).items()] == [("memory", "fail")]


def test_no_conntrack_is_fine_and_what_cannot_be_read_is_a_warning(root, tmp_path):
    sysctl(root, "net.netfilter.nf_conntrack_max").unlink()
    assert problems(root) == {}
    sysctl(root, "net.ipv4.tcp_mem").unlink()
    sysctl(root, "fs.nr_open").write_text("many")
    assert {name: each.verdict for name, each in problems(root).items()} == dict.fromkeys(
        ["fs.nr_open", "net.ipv4.tcp_mem"], "warn"
    )
    assert {each.verdict for each in Host(tmp_path, 1, 1).findings()} == {"warn"}


def test_the_exit_status_tells_and_the_text_has_the_fix(terminal, root):
    flags = [*MILLION, "--root", root]
    sysctl(root, "net.ipv4.ip_local_port_range").write_text("32768 60999")
    text = terminal.run("doctor", *flags, "--skip=redis", "--skip=MESSAGE")
    assert "\n        fix: sysctl -w net.ipv4.ip_local_port_range='10000 65535'\n" in text
    assert text.endswith("10 passed, 1 warned, 0 failed.\n")
    doctor(terminal, *flags, "--strict", only=["system"], status=1)
    sysctl(root, "net.core.somaxconn").write_text("128")
    assert faults(doctor(terminal, *flags, only=["system"], status=1))["net.core.somaxconn"] == "fail"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_real_proc_is_understood():
    found = {each.check: each.found for each in Host(Path("/"), 1, 1).findings()}
    assert found["file limit"].startswith(f"{resource.getrlimit(resource.RLIMIT_NOFILE)[1]:,} a process")
    assert not any("not checked" in found[check] for check in ("memory", "fs.nr_open"))


def test_the_settings_in_the_manual_pass_for_a_million(root):
    manual = (CHECKOUT / "docs/run/operations.md").read_text()
    for path in (root / "proc/sys").rglob("*"):
        if path.is_file():
            path.write_text(" ".join("0" for _ in path.read_text().split()))
    for name, value in re.findall(r"(?m)^((?:fs|net)\.\S+) = (.+)$", manual):
        sysctl(root, name).write_text(value)
    assert problems(root) == {}
