"""What the property tests share: the same examples on every run, and ways to cut bytes up."""

from itertools import pairwise

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


CUTS = st.lists(st.integers(0, 10_000), max_size=6)


def pieces(data, cuts):
    places = sorted({0, len(data), *(cut % (len(data) + 1) for cut in cuts)})
    return [data[start:end] for start, end in pairwise(places)]


@st.composite
def damaged(draw, clean, junk):
    """A value of `clean`, with up to two stretches replaced by `junk`."""
    data = draw(clean)
    for at, length, text in draw(
        st.lists(st.tuples(st.integers(0, 999), st.integers(0, 2), junk), max_size=2)
    ):
        at %= len(data) + 1
        data = data[:at] + text + data[at + length :]
    return data
