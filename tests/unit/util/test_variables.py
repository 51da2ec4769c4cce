"""Variables that hold a number."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.cli import tfenv
from tfenv.util.variables import parse_number


@pytest.mark.parametrize(("text", "number"), [("30", 30), (" 30\r", 30), ("0.5", 0.5), ("0", 0), ("9" * 400, 100)])
def test_a_number_is_read_up_to_its_limit(text, number):
    assert parse_number(text, at_most=100) == number


@pytest.mark.parametrize("text", [None, "", "30s", "-1", "nan", "1,5", "\u0663"])
def test_anything_else_is_no_number(text):
    assert parse_number(text, at_most=100) is None


@given(st.text() | st.text("0123456789. e-_"))
def test_any_text_gives_a_number_in_range_or_none(text):
    assert 0 <= (parse_number(text, at_most=100) or 0) <= 100


@pytest.mark.parametrize("name", ["TIMEOUT", "RETRIES", "PROBE_TIMEOUT", "VERIFY_TIMEOUT"])
def test_a_malformed_one_is_named_and_the_command_goes_on(name):
    result = tfenv("resolve", "--cpu", "--json", env={f"TFENV_TF_{name}": "5m"})
    assert f"TFENV_TF_{name} is ignored  [setting-ignored]" in result.stderr
    assert result.json["runtimes"]
