"""Reading files as people and the kernel write them."""

import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfenv.util.files import decode, read_optional


@given(
    st.text(st.characters(min_codepoint=32, max_codepoint=0x17F), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_text_survives_its_encoding(text, encoding):
    assert decode((text + "\r\n").encode(encoding)) == text + "\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_kernel_settings_are_read():
    assert read_optional("/proc/sys/kernel/osrelease") == os.uname().release + "\n"
