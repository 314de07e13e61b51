"""The ACL that docs/run/redis.md tells operators to use."""

import re

from .checkout import CHECKOUT

PASSWORD = "p@ss/w:rd?#%"


def setuser_in(manual):
    return re.search(r"(?m)^ACL SETUSER .*", manual)[0].replace("PASSWORD", PASSWORD).split()


SETUSER = setuser_in((CHECKOUT / "docs/run/redis.md").read_text())


def as_user(url):
    return url.replace("://", "://tailrace@")
