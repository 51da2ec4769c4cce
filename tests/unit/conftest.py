import pytest


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One folder for all the examples of a property test."""
    return tmp_path_factory.mktemp("parsers")
