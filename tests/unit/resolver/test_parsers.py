"""Seeded property tests: whatever a parser is given, it answers or raises TfenvError."""

from hypothesis import given

import tfenv
from tests.support.properties import answers_or_refuses, fragments


@given(
    fragments("2", ".", "18", "*", ">=", "==", "~=", ",", "rc1", "x", "+", "!"),
    fragments("ml.net", "gradient", "==", "1", ".", "-rc1", "*"),
)
def test_versions_and_bindings(version, binding):
    for request in (tfenv.Request(tensorflow=version, allow_unlisted=True), tfenv.Request(binding=binding)):
        with answers_or_refuses():
            assert tfenv.resolve(request, tfenv.Target(platform="osx-arm64")).runtimes
