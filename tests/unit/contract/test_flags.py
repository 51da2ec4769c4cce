"""Every released command, flag and argument is still there, and takes what it took."""

import re
import sys

import pytest

import tfenv
from tests.support import cli
from tests.unit.contract.release import pinned

COMMANDS = pinned("flags")
VALUES = pinned("values")


@pytest.fixture(scope="module")
def commands():
    return cli.run(sys.executable, "-m", "tests.unit.contract.describe_cli", cwd=cli.REPOSITORY).json


@pytest.mark.parametrize("command", COMMANDS)
def test_no_flag_is_lost_or_changed(commands, command):
    lost = []
    for name, traits in COMMANDS[command].items():
        present = commands[command].get(name, [])
        lost += [f"{name}: {trait}" for trait in traits if trait not in present]
    assert lost == []


@pytest.mark.parametrize("command", COMMANDS)
def test_nothing_new_is_required(commands, command):
    required = {name for name, traits in commands[command].items() if "required" in traits}
    assert required <= set(COMMANDS[command])


def test_the_version_line():
    assert re.fullmatch(r"tfenv, version \d+\.\d+\S*", cli.tfenv("--version").stdout.strip())


@pytest.mark.parametrize(("binding", "kind"), VALUES["bindings"].items())
def test_each_binding_is_known(binding, kind):
    plan = tfenv.resolve(tfenv.Request(binding=binding), tfenv.Target(platform="linux-x64", gpus=()))
    assert plan.runtimes[0].kind == kind


@pytest.mark.parametrize("source", VALUES["sources"])
def test_each_source_is_known(source):
    plan = tfenv.resolve(tfenv.Request(source=source), tfenv.Target(platform="linux-x64", gpus=()))
    assert plan.runtimes[0].source == source


@pytest.mark.parametrize("platform", VALUES["platforms"])
def test_each_platform_is_known(platform, tmp_path):
    file = tmp_path / "target.json"
    file.write_text(f'{{"platform": "{platform}"}}')
    assert tfenv.read_target(file).platform == platform
