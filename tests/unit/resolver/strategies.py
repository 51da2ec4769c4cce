"""What the resolver's property tests share."""

from hypothesis import strategies as st


def maybe(*values):
    """One of the values, or None. Repeat None among them to make it likelier."""
    return st.sampled_from([None, *values])
