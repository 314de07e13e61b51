"""What the benchmark compares with."""

from pathlib import Path

from tests.support.programs import require, unavailable


def require_nchan():
    require("nginx")
    if not Path("/usr/lib/nginx/modules/ngx_nchan_module.so").exists():
        unavailable("libnginx-mod-nchan is not installed")
