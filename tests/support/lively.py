"""The rules that the clients' tests of presence, signals and latest values share."""

from .stack import RULES
from .tokens import token

PARTY_RULE = """
[[channels]]
match = "party:*"
subscribe = "anyone"
publish = "token"
presence = "members"
signals = ["typing"]
signal_rate = "none"
"""
LIVELY_RULES = f"""{PARTY_RULE}
[[channels]]
match = "hushed:*"
subscribe = "anyone"
publish = "token"
signals = ["typing"]
signal_rate = "1/1h"

[[channels]]
match = "score:*"
subscribe = "anyone"
mode = "latest"

{RULES}"""


def member_token(sender):
    return token(sub=sender, subscribe=["party:*"], publish=["party:*", "hushed:*"], info={"name": sender})
