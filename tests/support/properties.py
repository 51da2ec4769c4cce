"""Strategies and checks for the seeded property tests of parsers."""

import contextlib

from hypothesis import strategies as st

import tfenv

JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=8)
    | st.sampled_from(["1.2", "../x", "cpu"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=4,
)


def fragments(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=12).map("".join)


def mutated(data, value):
    """The same JSON with one value somewhere replaced."""
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 5)):
        key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value[key] = mutated(data, value[key])
        return value
    return data.draw(JSON)


@contextlib.contextmanager
def answers_or_refuses():
    try:
        yield
    except tfenv.TfenvError as problem:
        assert problem.status in (2, 3)
        assert problem.finding.title
