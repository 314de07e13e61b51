"""The ACL that docs/redis.md tells operators to use."""

import re
from pathlib import Path

PASSWORD = "p@ss/w:rd?#%"
_MANUAL = (Path(__file__).parents[2] / "docs" / "redis.md").read_text()
SETUSER = re.search(r"(?m)^ACL SETUSER .*", _MANUAL)[0].replace("PASSWORD", PASSWORD).split()


def as_user(url):
    return url.replace("://", "://tailrace@")
