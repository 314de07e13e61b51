"""Comments that compress as real ones do: English that does not repeat, a name, and a link to a picture."""

import random
import re
from collections.abc import Iterator
from importlib import import_module
from typing import Any

MEDIAN_WORDS, MOST_WORDS = 30, 400


def comments() -> Iterator[dict[str, Any]]:
    """The same at every call. The words are runs from Python's manual, which every installation has."""
    manual = " ".join(import_module("pydoc_data.topics").topics.values())
    words, chance = re.findall(r"(?<!\S)[A-Za-z]+[,.]?(?!\S)", manual), random.Random(1)
    while True:
        length = min(MOST_WORDS, 1 + int(MEDIAN_WORDS * chance.lognormvariate(0, 0.9)))
        first, name = chance.randrange(len(words) - length), chance.choice(words).title()
        yield {
            "data": {"text": " ".join(words[first : first + length])},
            "sender": f"u{chance.randrange(10**7)}",
            "info": {"name": name, "avatar": f"https://example.com/avatars/{chance.randbytes(16).hex()}.jpg"},
        }
