"""Seeded property tests: whatever a parser is given, it answers or raises TfenvError."""

from hypothesis import given
from hypothesis import strategies as st

from tfenv.util.redaction import redact


@given(st.text("abc:@%!$", min_size=1).map("s3cret{}".format))
def test_credentials_are_hidden(secret):
    assert "s3cret" not in redact(f"see https://me:{secret}@mirror.test/simple and https://mirror.test/a?sig={secret}")
