"""Which files of an earlier lock are kept, once the catalog has gained a pin."""

from dataclasses import replace

import pytest

import tfenv
from tfenv import Request, Target
from tfenv.locker.earlier import Earlier
from tfenv.profiles.model import Source
from tfenv.sources.model import LockedFile
from tfenv.storage.lockfile import LockedRuntime

LINUX = Target(platform="linux-x64")


def build_for(**request):
    return tfenv.resolve(Request(tensorflow="2.22", **request), LINUX).runtimes[0]


def locked_before_the_pin(build, numpy):
    assert build.packages.constraints == ("numpy<2.6",)
    wheel = LockedFile(source=Source.WHEEL, name="numpy", version=numpy, file="numpy.whl", sha256="0" * 64)
    return LockedRuntime(build=replace(build, packages=replace(build.packages, constraints=())), files=(wheel,))


def test_files_that_meet_the_pin_keep_their_digest():
    locked = locked_before_the_pin(build_for(), "2.5.5")
    assert Earlier((locked,)).same_build(build_for(), LINUX).digest == locked.digest


def test_a_runtime_without_the_package_keeps_its_digest():
    build = build_for(libtensorflow=True, source="wheel")
    locked = replace(locked_before_the_pin(build, "2.6.0"), files=())
    assert Earlier((locked,)).same_build(build, LINUX).digest == locked.digest


def test_files_that_break_the_pin_are_chosen_again():
    locked = locked_before_the_pin(build_for(), "2.6.0")
    assert Earlier((locked,)).same_build(build_for(), LINUX) is None


@pytest.mark.parametrize("constraint", ["numpy<2.5", "numpy<3"])
def test_a_constraint_of_the_users_makes_another_build(constraint):
    locked = locked_before_the_pin(build_for(), "2.5.5")
    assert Earlier((locked,)).same_build(build_for(constraints=[constraint]), LINUX) is None
