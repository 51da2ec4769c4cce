"""A runtime's needs against a machine, where no stand-in can play the machine."""

from tfenv import Target
from tfenv.host.requirements import Requirements, system_problem


def test_macos():
    needs = Requirements(platform="osx-arm64", macos="12.1")
    assert system_problem(needs, Target(platform="osx-arm64", macos="12.0.1"), "it").code == "macos-too-old"
    assert system_problem(needs, Target(platform="osx-arm64", macos="12.1"), "it") is None
    assert system_problem(needs, Target(platform="osx-arm64"), "it") is None
