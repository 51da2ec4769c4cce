"""Dotted numbers."""

from hypothesis import given
from hypothesis import strategies as st

from tfenv.util.versions import older


@given(st.lists(st.integers(0, 999), min_size=3, max_size=3), st.lists(st.integers(0, 999), min_size=3, max_size=3))
def test_versions_compare_as_numbers(left, right):
    assert older(".".join(f"{n:02}" for n in left), ".".join(map(str, right))) == (left < right)
