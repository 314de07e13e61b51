from contextlib import ExitStack

import pytest

from tests.support import Process, require

_AROUND = """daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off; client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    %s
}"""


@pytest.fixture
def nginx(tmp_path):
    """Starts a real nginx with the inside of an `http` block."""

    def start(http, port):
        (config := tmp_path / "running.conf").write_text(_AROUND % http)
        command = [require("nginx"), "-p", tmp_path, "-c", config, "-e", "stderr"]
        processes.enter_context(Process(command, port=port, log_path=tmp_path / "nginx.log"))

    with ExitStack() as processes:
        yield start
