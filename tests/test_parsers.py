"""Seeded property tests: whatever a parser is given, it answers or raises TfenvError."""

import contextlib
import json
import os
import sys
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

import tfenv
from tests.test_project import CASES as PROJECTS
from tfenv.binaries import read_binary
from tfenv.deployer import embedder
from tfenv.dotnet.bindings import find_binding
from tfenv.dotnet.project import binding_of
from tfenv.files import decode, read_optional
from tfenv.host.adapters import parse_adapters
from tfenv.host.amd import parse_rocminfo
from tfenv.host.model import Vendor
from tfenv.host.visibility import apply_cuda_visibility
from tfenv.host.windows import parse_wsl_list
from tfenv.records import dump, load
from tfenv.resolver.requirements_file import read_requirements
from tfenv.resolver.wish import understand
from tfenv.runtime.manifest import Manifest, read_manifest
from tfenv.sources.network import Network
from tfenv.sources.nuget_config import feeds
from tfenv.versions import older
from tfenv.wording import redact

V1 = Path(__file__).parent / "data/v1"
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=8)
    | st.sampled_from(["1.2", "../x", "cpu"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=4,
)


def fragments(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=12).map("".join)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


def mutated(data, value):
    """The same JSON with one value somewhere replaced."""
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 5)):
        key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value[key] = mutated(data, value[key])
        return value
    return data.draw(JSON)


@contextlib.contextmanager
def answers_or_refuses():
    try:
        yield
    except tfenv.TfenvError as problem:
        assert problem.status in (2, 3)
        assert problem.finding.title


@given(st.data())
def test_target_files(folder, data):
    (folder / "t.json").write_text(json.dumps(mutated(data, json.loads((V1 / "target.json").read_text()))))
    with answers_or_refuses():
        assert tfenv.resolve(target=tfenv.read_target(folder / "t.json")).runtimes


@given(st.data())
def test_manifests(folder, data):
    (folder / "tfenv.json").write_text(json.dumps(mutated(data, json.loads((V1 / "tfenv.json").read_text()))))
    with answers_or_refuses():
        manifest = read_manifest(folder)
        assert load(Manifest, dump(manifest)) == manifest
        assert all(".." not in Path(runtime.path).parts for runtime in manifest.runtimes)


@given(st.data())
def test_locks(folder, data):
    (folder / "a.lock").write_text(json.dumps(mutated(data, json.loads((V1 / "tfenv.lock").read_text()))))
    with answers_or_refuses():
        lock = tfenv.Lock.read(folder / "a.lock")
        assert load(tfenv.Lock, dump(lock)) == lock
        assert all(len(runtime.digest) == 64 and runtime.tensorflow for runtime in lock.runtimes)


@given(
    st.sampled_from([text for files, _ in PROJECTS.values() for name, text in files.items() if "proj" in name]),
    st.data(),
)
def test_projects(folder, text, data):
    start = data.draw(st.integers(0, len(text)))
    insert = data.draw(fragments("$(", ")", "*", "[", "]", ",", "0.", "9" * 5000, "<", '"', "$(TF)"))
    (folder / "a.csproj").write_text(
        text[:start] + insert + text[start + data.draw(st.integers(0, 5)) :], encoding="utf-8"
    )
    with answers_or_refuses():
        assert find_binding(binding_of(folder / "a.csproj")).name


@given(
    fragments(
        "pandas",
        ">=2",
        "-r ",
        "-c ",
        "r.txt",
        "\n",
        "\\\n",
        " # ",
        "--hash=x",
        "--index-url ",
        "; os_name=='a'",
        " @ ",
        "a.whl",
        "\0",
    )
)
def test_requirements(folder, text):
    (folder / "r.txt").write_text(text, encoding="utf-8")
    with answers_or_refuses():
        found = read_requirements([folder / "r.txt"])
        wish = understand(tfenv.Request(packages=found.packages, constraints=found.constraints))
        assert not any(package.startswith("-") for package in wish.packages)


@given(
    fragments("2", ".", "18", "*", ">=", "==", "~=", ",", "rc1", "x", "+", "!"),
    fragments("ml.net", "gradient", "==", "1", ".", "-rc1", "*"),
)
def test_versions_and_bindings(version, binding):
    for request in (tfenv.Request(tensorflow=version, allow_unlisted=True), tfenv.Request(binding=binding)):
        with answers_or_refuses():
            assert tfenv.resolve(request, tfenv.Target(platform="osx-arm64")).runtimes


@given(fragments("<add ", 'key="a" ', 'value="b\\c" ', "/>", "<clear/>", '<remove key="a"/>', "%HOME%"))
def test_nuget_config(tmp_path_factory, text):
    place = tmp_path_factory.mktemp("nuget")
    (place / "nuget.config").write_text(
        f"<configuration><packageSources>{text}</packageSources></configuration>", encoding="utf-8"
    )
    with answers_or_refuses():
        assert all(feed.location for feed in feeds(Network(project_dir=place)))


@given(
    st.text(st.characters(min_codepoint=32, max_codepoint=0x17F), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_text_survives_its_encoding(text, encoding):
    assert decode((text + "\r\n").encode(encoding)) == text + "\n"


@given(st.binary(max_size=200), st.sampled_from([b"", b"\x7fELF\x02\x01\x01", b"MZ"]))
def test_binaries(folder, content, magic):
    (folder / "b").write_bytes(magic + content)
    assert read_binary(folder / "b").needed == ()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the system's ELF files")
def test_elf_files_read_as_pyelftools_reads_them():
    loaded = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if ".so" in line}
    paths = [Path(path) for path in sorted(loaded) if os.path.isfile(path) and os.path.getsize(path) < 4 << 20]
    assert any(read_binary(path).offers_versions for path in paths)
    for path in paths:
        with path.open("rb") as file:
            elf, read = ELFFile(file), read_binary(path)
            tags = list(next(elf.iter_sections("SHT_DYNAMIC")).iter_tags())
            assert read.needed == tuple(tag.needed for tag in tags if hasattr(tag, "needed"))
            assert read.soname == next((tag.soname for tag in tags if hasattr(tag, "soname")), None)
            needs = [
                row
                for section in elf.iter_sections("SHT_GNU_verneed")
                for _, rows in section.iter_versions()
                for row in rows
            ]
            assert read.needs_versions == {row.name for row in needs}
            offers = [
                next(rows) for section in elf.iter_sections("SHT_GNU_verdef") for _, rows in section.iter_versions()
            ]
            assert read.offers_versions == {row.name for row in offers}


ELF = embedder.program("linux-x64", "/lib/ld.so", ["liba.so"], "main")
IN_ELF = st.integers(0, 0x1FF) | st.integers(0x10000, len(ELF) - 1)  # its headers and its tables


@given(st.lists(st.tuples(IN_ELF, st.integers(0, 255)), max_size=8))
def test_a_damaged_elf_file_gives_an_answer(folder, changes):
    image = bytearray(ELF)
    for place, value in changes:
        image[place] = value
    (folder / "b").write_bytes(image)
    read = read_binary(folder / "b")
    assert changes or (read.needed, read.interpreter) == (("liba.so",), "/lib/ld.so")
    assert all("\0" not in name for name in read.needed)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_kernel_settings_are_read():
    assert read_optional("/proc/sys/kernel/osrelease") == os.uname().release + "\n"


@given(fragments("0", "1", "7", ",", "-1", "GPU-a", "GPU-", " ", "9" * 5000))
def test_visibility_only_hides(value):
    gpus = [tfenv.Gpu(vendor=Vendor.NVIDIA, uuid=uuid) for uuid in ("GPU-aa", "GPU-bb")]
    shown = apply_cuda_visibility(gpus, value)
    assert [gpu.uuid for gpu in shown] == ["GPU-aa", "GPU-bb"]
    assert not value.startswith("-") or not any(gpu.usable for gpu in shown)
    assert not value.startswith("1,") or shown[1].usable


@given(fragments("Agent 1", "\n", "  Name:  gfx90a", "* U  Running  2", "VEN_10DE", "|", "VEN_"))
def test_tool_output(text):
    assert all(gpu.gfx.startswith("gfx") for gpu in parse_rocminfo(text))
    assert all(entry.version in (1, 2) for entry in parse_wsl_list(text))
    assert all(gpu.vendor in Vendor for gpu in parse_adapters(text.splitlines()))


@given(st.lists(st.integers(0, 999), min_size=3, max_size=3), st.lists(st.integers(0, 999), min_size=3, max_size=3))
def test_versions_compare_as_numbers(left, right):
    assert older(".".join(f"{n:02}" for n in left), ".".join(map(str, right))) == (left < right)


@given(st.text("abc:@%!$", min_size=1).map("s3cret{}".format))
def test_credentials_are_hidden(secret):
    assert "s3cret" not in redact(f"see https://me:{secret}@mirror.test/simple and https://mirror.test/a?sig={secret}")
