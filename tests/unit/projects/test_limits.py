"""Project files just below the size limit, read by a process whose memory is capped."""

import sys

import pytest

from tests.support.cli import run
from tfenv.dotnet.escaping import escape
from tfenv.projects.msbuild import read_project

SIZE = 15_000_000
START = '<Project><PackageReference Include="TensorFlow.NET" Version="0.150.0"/>'
RESTORED = '{"libraries": {"TensorFlow.NET/0.150.0": {}}, "more": [%s0]}'
READ = "tensorflow.net==0.150.0"
REFUSED = "file-too-large"
READER = """
import resource, sys
from tfenv.errors import TfenvError
from tfenv.projects.dotnet import binding_of
resource.setrlimit(resource.RLIMIT_AS, (200 << 20, 200 << 20))
try:
    print(binding_of(sys.argv[1]))
except TfenvError as problem:
    assert not isinstance(problem.__cause__, MemoryError)
    print(problem.finding.code)
"""


def numbered(pattern):
    return "".join(pattern % number for number in range(SIZE // len(pattern % 1_000_000)))


CASES = {
    "items.csproj": (lambda: START + numbered('<Compile Include="%d.cs"/>') + "</Project>", READ),
    "flat.csproj": (lambda: START + "<a/>" * (SIZE // 4) + "</Project>", READ),
    "deep.csproj": (lambda: START + "<a>" * (SIZE // 3), REFUSED),
    "names.csproj": (lambda: START + numbered("<a%d/>"), REFUSED),
    "attributes.csproj": (lambda: START + "<a" + numbered(' a%d=""') + "/></Project>", REFUSED),
    "properties.csproj": (lambda: START + "<PropertyGroup>" + "<a/>" * (SIZE // 4), REFUSED),
    "packages.config": (lambda: "<packages><package>" + "<a/>" * (SIZE // 4), REFUSED),
    "small.json": (lambda: RESTORED % "", READ),
    "lists.json": (lambda: RESTORED % ("[]," * (SIZE // 3)), REFUSED),
    "many.sln": (lambda: '"a.csproj"' * (SIZE // 10), "binding-unclear"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
@pytest.mark.parametrize("name", CASES)
def test_it_is_read_or_refused_within_200_mb(name, tmp_path):
    make, expected = CASES[name]
    (tmp_path / name).write_text(make())
    assert run(sys.executable, "-c", READER, tmp_path / name).stdout.strip() == expected


def test_an_import_with_escaped_characters_is_followed(tmp_path):
    props = tmp_path / "@(a);$(b) 5%" / "tfenv.props"
    props.parent.mkdir()
    props.write_text("<Project/>")
    (tmp_path / "a.csproj").write_text(
        f'<Project><Import Project="{escape(props.parent.name)}/tfenv.props"/></Project>'
    )
    assert props.resolve() in read_project(tmp_path / "a.csproj").files
