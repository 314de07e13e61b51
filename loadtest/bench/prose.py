"""Comments that compress as real ones do: English that does not repeat, a name, and a link to a picture."""

import random
import re
from collections.abc import Iterator
from importlib import import_module
from typing import Any

MEDIAN_WORDS, MOST_WORDS = 30, 400
# Whole threads of runs from the manual compress to 31%, where readers' comments on news compress to 45%.
_SCRAMBLED = 0.3  # of the words, which brings ours to that


def _words() -> list[str]:
    manual = " ".join(import_module("pydoc_data.topics").topics.values())
    return re.findall(r"(?<!\S)[A-Za-z]+[,.]?(?!\S)", manual)


def varied_words() -> list[str]:
    """The manual's words in any order, some of them scrambled: for sizes that rest on compression."""
    words, chance = _words() * 10, random.Random(1)
    chance.shuffle(words)
    return ["".join(chance.sample(w, len(w))) if chance.random() < _SCRAMBLED else w for w in words]


def comments(words: list[str] | None = None) -> Iterator[dict[str, Any]]:
    """The same at every call: runs of `words`, or else from Python's manual, which every installation has."""
    words, chance = words or _words(), random.Random(1)
    while True:
        length = min(MOST_WORDS, 1 + int(MEDIAN_WORDS * chance.lognormvariate(0, 0.9)))
        first, name = chance.randrange(len(words) - length), chance.choice(words).title()
        yield {
            "data": {"text": " ".join(words[first : first + length])},
            "sender": f"u{chance.randrange(10**7)}",
            "info": {"name": name, "avatar": f"https://example.com/avatars/{chance.randbytes(16).hex()}.jpg"},
        }
