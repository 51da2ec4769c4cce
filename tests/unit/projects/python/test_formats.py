"""Each kind of file, read rightly, and refused clearly."""

import json

import pytest
import tomlkit
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from poetry.core.constraints.version import Version, parse_constraint

from tests.support.properties import answers_or_refuses, fragments, mutated
from tests.unit.projects.python import samples
from tests.unit.projects.python.samples import SAMPLES, read, write
from tfenv import TfenvError
from tfenv.api.inputs import read_inputs
from tfenv.projects.python.documents import Node
from tfenv.projects.python.poetry import specifier_of
from tfenv.request.settings import Settings, package_name
from tfenv.sources.network import Network

SEEDED = settings(max_examples=40, suppress_health_check=list(HealthCheck))
EACH_KIND = pytest.mark.parametrize(("name", "text"), SAMPLES, ids=[name for name, _ in SAMPLES])
SETUP = "from setuptools import setup\n"


@EACH_KIND
def test_a_folder_and_its_file_give_the_same_request(name, text, tmp_path):
    project = read(tmp_path, {name: text})
    assert project.versions == ("2.12.1", "3.10")
    assert {"pandas", "pytest"} & set(map(package_name, project.packages)) == {"pandas"}
    assert f"read {name}" in project.said("project-read")
    assert read(tmp_path, {}, name).request == project.request
    assert [path.name for path in tmp_path.iterdir()] == [name]


@EACH_KIND
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(name, text, encoding, tmp_path):
    (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read(tmp_path, {}).versions == ("2.12.1", "3.10")


def test_a_conda_export_loses_its_system_libraries(tmp_path):
    specs = "_libgcc_mutex=0.1=main python=3.7.6=h1_4 cudatoolkit=10.1.243=h6_0 openssl=1.1.1g=h5_0 unheard-of=1.0=h7b_0 librosa=0.7.2=py_0 numpy-base=1.18.1=py37h1_0 matplotlib-base=3.2.0=py37h2_1 py-opencv=4.2.0=py37_2 gast=0.3.3=py_0 tensorflow=2.1.0=gpu_py37h7_0 tensorflow-base=2.1.0=gpu_py37h6_0 grpcio=1.27.2=py37h_0 tqdm=4.43.0=py_0"
    text = "dependencies:\n" + "".join(f"- {spec}\n" for spec in specs.split()) + "- pip:\n  - tqdm==4.50.0\n"
    project = read(tmp_path, {"environment.yml": text})
    assert project.packages == [
        *("librosa==0.7.2", "matplotlib==3.2.0", "opencv-python==4.2.*", "gast", "tensorflow==2.1.0", "grpcio"),
        "tqdm==4.50.0",
    ]
    assert project.versions == ("2.1.0", "3.7")
    assert "_libgcc_mutex, openssl and unheard-of: not a Python package" in project.said("project-read")


def test_condas_pip_section_may_include_a_file(tmp_path):
    files = {
        "environment.yml": "dependencies:\n- python=3.8\n- pip:\n  - -r requirements.txt\n",
        "requirements.txt": "tensorflow==2.9.1\n",
    }
    project = read(tmp_path, files)
    assert project.versions == ("2.9.1", "3.8")
    assert project.said("project-read").strip() == "read environment.yml and requirements.txt"


def test_poetrys_ways_to_write_a_dependency(tmp_path):
    text = """
        [tool.poetry.dependencies]
        python = ">=3.8,<3.12"
        tensorflow = [{ version = "~2.10", platform = "win32" }, { version = "^2.12,<2.13", platform = "linux" }]
        httpx = { version = "^0.19", extras = ["http2"], python = "<3.11" }
        mine = { git = "git@host.example:me/mine.git", tag = "v1" }
        either = "1.0 || 2.0"
        plots = { version = "*", optional = true }
        [tool.poetry.extras]
        plots = ["plots"]
        [tool.poetry.group.test.dependencies]
        pytest = "*"
    """
    project = read(tmp_path, {"pyproject.toml": text})
    assert project.versions == ("2.12.1", "3.11")
    assert project.plan("win-x64").runtimes[0].tensorflow == "2.10.1"
    assert project.packages[2:] == [
        'httpx[http2]<0.20,>=0.19; python_version < "3.11"',
        "mine @ git+ssh://git@host.example/me/mine.git@v1",
        "either<=2.0,>=1.0",
    ]
    assert "Left out test: a group" in project.said("project-read")
    assert "Left out plots: an extra" in project.said("project-read")


@pytest.mark.parametrize(
    ("name", "start", "keys"),
    [
        ("pyproject.toml", '[project]\nname = "app"\ndependencies = ["a", "b", "c"]\n[tool.uv.sources]', "rev editable url"),
        ("pyproject.toml", "[tool.poetry.dependencies]", "tag develop url"),
        ("Pipfile", "[packages]", "ref editable file"),
        ("pixi.toml", "[pypi-dependencies]", "branch editable url"),
    ],
    ids=["uv", "poetry", "pipenv", "pixi"],
)  # fmt: skip
def test_each_tools_table_names_a_repository_a_folder_or_an_address(name, start, keys, tmp_path):
    revision, editable, url = keys.split()
    text = f"""{start}
        a = {{ git = "https://host.example/a", {revision} = "v1", subdirectory = "lib" }}
        b = {{ path = "b", {editable} = true }}
        c = {{ {url} = "https://host.example/c.zip", subdirectory = "lib" }}
    """
    assert read(tmp_path, {name: text}).packages == [
        "a @ git+https://host.example/a@v1#subdirectory=lib",
        f"-e {tmp_path / 'b'}",
        "c @ https://host.example/c.zip#subdirectory=lib",
    ]


def test_dynamic_dependencies_and_uvs_sources(tmp_path):
    text = """
        [project]
        name = "demo"
        dynamic = ["dependencies"]
        [tool.setuptools.dynamic]
        dependencies = { file = ["needs.txt"] }
        [tool.uv]
        constraint-dependencies = ["numpy<1.24"]
        sources = { mine = { path = "libs/mine", editable = true } }
    """
    project = read(tmp_path, {"pyproject.toml": text, "needs.txt": "tensorflow==2.12.1\nmine\n"})
    assert project.packages == ["tensorflow==2.12.1", f"-e {tmp_path / 'libs' / 'mine'}", f"-e {tmp_path}"]
    assert project.request.as_text().build.constraints == ("numpy<1.24",)


def test_a_private_index_is_used_and_never_stored(tmp_path):
    write(tmp_path, {"Pipfile": '[[source]]\nurl = "https://me:word@index.example/simple"\n' + samples.PIPFILE})
    inputs = read_inputs(Settings(project=tmp_path), Network())
    assert [index.url for index in inputs.network.indexes] == ["https://me:word@index.example/simple"]
    assert "me:word" not in repr(inputs.request)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("a = ['x']\na += ['y']\na.append('z')\nsetup(install_requires=[*a])", "x y z"),
        ("options = dict(install_requires=('x',))\nif __name__ == '__main__':\n    setup(**options)", "x"),
        ("setup(install_requires='''\nx\ny>=1\n'''.splitlines())", "x y>=1"),
        ("setup(install_requires='x y'.split())", "x y"),
        ("with open('README') as f:\n    a = f.read()\nwith open('deps/req.txt') as f:\n    b = f.readlines()\nsetup(install_requires=b)", "listed"),
        ("def load():\n    return open(join(HERE, 'deps', 'req.txt')).readlines()\nsetup(install_requires=load() + ['x'])", "x listed"),
    ],
)  # fmt: skip
def test_setup_py_is_followed_without_being_run(script, expected, tmp_path):
    script = f"{SETUP}open({str(tmp_path / 'ran')!r}, 'w')\n{script}"
    project = read(tmp_path, {"setup.py": script, "deps/req.txt": "listed"})
    assert project.packages == [*expected.split(), f"-e {tmp_path}"]
    assert not project.said("setup-unclear")
    assert not (tmp_path / "ran").exists()


def test_a_setup_py_that_computes_says_so(tmp_path):
    script = f"{SETUP}a = ['x']\nif gpu():\n    a += ['tensorflow-gpu<2']\nelse:\n    a += ['tensorflow<2']\nsetup(install_requires=a)"
    project = read(tmp_path, {"setup.py": script})
    assert project.packages == ["x", "tensorflow<2", f"-e {tmp_path}"]
    assert "--with" in project.said("setup-unclear")


@pytest.mark.parametrize(
    ("manifest", "lock"),
    [
        ({"pyproject.toml": samples.PYPROJECT}, {"uv.lock": samples.UV_LOCK}),
        ({"pyproject.toml": samples.POETRY}, {"poetry.lock": samples.POETRY_LOCK}),
        ({"pyproject.toml": samples.PYPROJECT}, {"pdm.lock": samples.PDM_LOCK}),
        ({"Pipfile": samples.PIPFILE}, {"Pipfile.lock": samples.PIPFILE_LOCK}),
    ],
)
def test_a_lock_gives_the_versions_until_it_is_out_of_date(manifest, lock, tmp_path):
    def changed(old, new):
        return read(tmp_path, {name: text.replace(old, new) for name, text in manifest.items()} | lock)

    project = changed("2.12.1", "2.*")
    assert project.versions[0] == "2.12.1"
    assert project.request.as_text().build.constraints == ("pandas==1.5.3",)
    stale = changed(">=1.5", ">=2")
    assert stale.request.as_text().build.constraints == ()
    assert "pandas>=2" in stale.said("project-adjusted")


def test_a_uv_lock_with_forks_and_a_commit(tmp_path):
    fork = '[[package]]\nname = "tensorflow"\nversion = "{}"\nresolution-markers = ["sys_platform {} \'win32\'"]\n'
    git = '[[package]]\nname = "mine"\nsource = { git = "https://host.example/mine?subdirectory=py&tag=v1#abc123" }\n'
    project = read(tmp_path, {"uv.lock": fork.format("2.10.1", "==") + fork.format("2.15.0", "!=") + git})
    assert project.versions[0] == "2.15.0"
    assert project.plan("win-x64").runtimes[0].tensorflow == "2.10.1"
    assert "mine @ git+https://host.example/mine@abc123#subdirectory=py" in project.packages


@pytest.mark.parametrize(
    ("name", "text", "code", "words"),
    [
        ("environment.yml", "dependencies:\n\t- numpy\n", "bad-project-file", "Line 2"),
        ("environment.yml", "name: x\n", "bad-project-file", "not a conda environment"),
        ("environment.yml", "dependencies:\n- a: b\n", "bad-project-file", "no package"),
        ("environment.yml", "dependencies:\n- numpy >=>1\n", "bad-requirement", "not a conda package"),
        ("environment.yml", "#" * (2 << 20), "file-too-large", "1 MB"),
        ("pyproject.toml", "<<<<<<< ours\n=======\n>>>>>>> theirs\n", "bad-project-file", "merge"),
        (
            "pyproject.toml",
            "[project]\ndependencies = 'x'\n",
            "bad-project-file",
            "project.dependencies must be a list",
        ),
        ("pyproject.toml", "[tool.black]\n", "no-project", "lists no package"),
        ("pyproject.toml", "[tool.poetry.dependencies]\nx = 'new'\n", "bad-project-file", "dependencies.x"),
        ("environment.yml", f"a: &a [{'x,' * 1500}]\ndependencies: [pip: *a, pip: *a]", "file-too-large", "2,000"),
        ("setup.py", "print 'old'\n", "no-project", "not Python 3"),
        ("setup.cfg", "install_requires = x\n", "bad-project-file", "not valid INI"),
        ("Pipfile.lock", samples.PIPFILE_LOCK[:-9], "bad-project-file", "not valid JSON"),
        ("pylock.toml", samples.PYLOCK.replace('"1.0"', '"2.0"'), "bad-project-file", "lock-version"),
        ("requirements.txt", "./lib --config-settings=a=b\n", "bad-requirement", "passes no --config-settings"),
        ("requirements.txt", "--config-settings a=b\nx\n", "bad-requirement", "passes no settings to a build"),
        ("environment.yml", "dependencies:\n- sel(beos): x\n", "bad-project-file", "platform beos"),
        ("pixi.toml", "[dependencies]\nx = { path = '.' }\n", "bad-project-file", "place of its own"),
        ("Pipfile", "[packages]\nx = { index = 'ours' }\n", "bad-project-file", "tied to the index ours"),
        ("pyproject.toml", samples.PYPROJECT + "[tool.uv]\ndefault-groups = ['ml']", "bad-project-file", "no group ml"),
        ("pyproject.toml", samples.WORKSPACE.replace("sys_platform ==", "é"), "bad-project-file", "is not a marker"),
        ("pylock.toml", samples.PYLOCK + "marker = \"'a' in extras é\"", "bad-project-file", "is not a marker"),
        (
            "pyproject.toml",
            samples.PYPROJECT + "[[tool.pdm.source]]\nurl = 'a'\ninclude_packages = ['; x']",
            "bad-project-file",
            "pattern",
        ),
        ("notes.md", "Nothing yet", "binding-unclear", "no script"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_input_gets_its_cause_and_a_fix(name, text, code, words, tmp_path):
    with pytest.raises(TfenvError) as failure:
        read(tmp_path, {name: text})
    assert (failure.value.finding.code, failure.value.status) == (code, 2)
    assert words in str(failure.value)
    assert failure.value.finding.fix


@EACH_KIND
@SEEDED
@given(data=st.data())
def test_any_edit_is_read_or_refused(name, text, data, tmp_path_factory):
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.integers(start, min(start + 12, len(text))))
    inserted = data.draw(fragments(*"=*[]{}'\",:;|\n-.!<>\0", "1", "true", " @ "))
    with answers_or_refuses():
        read(tmp_path_factory.mktemp("edit"), {name: text[:start] + inserted + text[end:]}).plan()


@SEEDED
@given(data=st.data())
def test_any_value_in_a_pipfile_lock_is_read_or_refused(data, tmp_path_factory):
    text = json.dumps(mutated(data, json.loads(samples.PIPFILE_LOCK)))
    with answers_or_refuses():
        read(tmp_path_factory.mktemp("value"), {"Pipfile.lock": text}).plan()


@pytest.mark.parametrize("name", ["WORKSPACE", "PIXI", "PDM_LOCK", "UV_LOCK"])
@SEEDED
@given(data=st.data())
def test_any_value_in_a_tools_table_is_read_or_refused(name, data, tmp_path_factory):
    text = getattr(samples, name)
    file = next(file for file, sample in SAMPLES if sample == text)
    try:
        edited = tomlkit.dumps(mutated(data, tomlkit.parse(text).unwrap()))
    except (TypeError, ValueError, AttributeError):  # TOML cannot say everything that JSON can
        reject()
    with answers_or_refuses():
        read(tmp_path_factory.mktemp("table"), {file: edited}).plan()


VERSIONS = st.lists(st.integers(0, 3).map(str), min_size=1, max_size=3).map(".".join)


@SEEDED
@given(st.sampled_from(["^", "~", "~=0.", "", ">=", "<", "!="]), VERSIONS, VERSIONS)
def test_poetrys_constraints_keep_their_meaning(operator, bound, version):
    written = operator + bound
    allows = parse_constraint(written).allows(Version.parse(version))
    assert SpecifierSet(specifier_of(Node(None, written))).contains(version) == allows


@pytest.mark.parametrize("source", ["{ workspace = true }", "[{ workspace = true }]"])
def test_a_workspace_member_is_found_from_one_source_or_a_list(source, tmp_path):
    top = f"""
[project]
name = "app"
dependencies = ["tensorflow==2.12.1", "helpers"]
[tool.uv.workspace]
members = ["packages/*"]
[tool.uv.sources]
helpers = {source}
"""
    files = {"pyproject.toml": top, "packages/helpers/pyproject.toml": '[project]\nname = "helpers"\nversion = "1"\n'}
    assert any("packages/helpers" in line for line in read(tmp_path, files).packages)
