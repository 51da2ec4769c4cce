"""conda's environment.yml and package lists, and pixi's manifests, as packages of the Python index."""

import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from rattler import MatchSpec
from rattler.exceptions import InvalidMatchSpecError, PackageNameMatcherParseError

from tfenv.errors import bad_input
from tfenv.findings import option, warning
from tfenv.projects.python.documents import Node, check_count, read_toml, read_yaml
from tfenv.projects.python.file_kinds import is_for_development
from tfenv.projects.python.indexes import index_at
from tfenv.projects.python.lines import (
    Line,
    all_of,
    facts,
    is_among,
    is_tensorflow_name,
    parse_line,
    requirement_in,
    table_line,
)
from tfenv.projects.python.reading import Reading
from tfenv.projects.requirements_files import parse_requirements
from tfenv.sources.network import PackageIndex
from tfenv.sources.tool_settings import address_from
from tfenv.util.credentials import redact
from tfenv.util.versions import minor

_PACKAGE_ADDRESS = re.compile(r"(?:.*/)?([^/]+)/[^/]+/([^/]+)-([^-/]+)-([^-/]+)\.(?:conda|tar\.bz2)")
_SELECTOR = re.compile(r"sel\((\w+)\)")
_SYSTEMS = {"linux": '== "linux"', "osx": '== "darwin"', "win": '== "win32"', "unix": '!= "win32"'}
_MACHINES = {"64": ("x86_64", "AMD64"), "aarch64": ("aarch64",), "arm64": ("arm64", "ARM64")}
# The channels that repackage what the Python index has. Another's package may share only its name with one there.
_COMMON_CHANNELS = ("conda-forge", "defaults", "main", "free", "anaconda", "bioconda", "pytorch", "nvidia", "pypi")
_PYTHON_BUILD = re.compile(r"py(\d|h|_|pi_)")  # as py37h1234_0, pyhd8ed1ab_0, py_0 and pypi_0
_WHOLE_BUILD = re.compile(r"[\w.]+")
_GPU_BUILD = re.compile(r"gpu|cuda")
_NOT_PYTHON = "not a Python package; if the code needs it, install it with the system's package manager"


def read_environment(path: Path) -> Reading:
    document = read_yaml(path)
    if not isinstance(document.value, dict) or "dependencies" not in document.value:
        cause = "It has no `dependencies:` list."
        fix = "Name the project's folder, or the file that lists its packages."
        raise bad_input("bad-project-file", f"{path} is not a conda environment", cause, fix)
    reading = Reading(files=[path], is_export=bool(document["prefix"]))
    pip_lines: list[str] = []
    for item in _filled(document["dependencies"]):
        if isinstance(item.value, dict) and item.value.keys() == {"pip"}:
            pip_lines += [line.text() for line in _filled(item["pip"])]
            check_count(path, len(pip_lines))  # YAML can repeat a long list in a few letters
        elif isinstance(item.value, str):
            _add_spec(reading, path, item.text())
        elif isinstance(item.value, dict) and (selector := _SELECTOR.fullmatch(" ".join(item.value))):  # mamba's
            _add_spec(reading, path, item[selector[0]].text(), _platform_marker(item, selector[1]))
        else:
            raise item.error("has an item that is no package", "Write `- name=1.2`, and pip's packages below `- pip:`.")
    channels = [redact(channel.text()) for channel in _filled(document["channels"])]
    reading.leave_out("a conda channel; packages come from the Python index", channels)
    if document["variables"]:
        reading.leave_out("variables, which --env sets", document["variables"].entries())
    from_pip = Reading.of(path, parse_requirements(path, "\n".join(pip_lines)))
    _prefer_pip(reading, from_pip)
    reading.add(from_pip)
    return reading


def read_package_list(path: Path, text: str) -> Reading:
    """Reads what `conda list` writes with --export, or with --explicit, which gives each package's address."""
    reading = Reading(files=[path], changes=[f"{path.name} is taken as conda's list of packages."])
    specs = [spec for line in text.split("\n") if (spec := line.partition("#")[0].strip()) not in ("", "@EXPLICIT")]
    check_count(path, len(specs))
    for spec in specs:
        if address := _PACKAGE_ADDRESS.fullmatch(unquote(spec[:4000])):
            spec = "{}::{}={}={}".format(*address.groups())
        _add_spec(reading, path, spec)
    return reading


def read_pixi(path: Path) -> Reading:
    reading = read_pixi_table(read_toml(path))
    reading.files.append(path)
    return reading


def read_pixi_table(table: Node) -> Reading:
    """Reads pixi's manifest. A feature outside the default environment counts as an extra."""
    default = table["environments"]["default"]
    is_table = isinstance(default.value, dict)
    taken = (default["features"] if is_table else default).texts()
    reading = Reading()
    if not (is_table and default["no-default-feature"]):
        reading.add(_pixi_feature(table))
    for name, feature in table["feature"].entries().items():
        if is_for_development(name):
            reading.leave_out("a group for development", [name])
        elif name in taken:
            reading.add(_pixi_feature(feature))
        else:
            other = _pixi_feature(feature)
            reading.extras[name] = other.packages
            reading.options.indexes += [replace(index, explicit=True) for index in other.options.indexes]
    for heading in ("workspace", "project"):
        _add_pixi_options(reading, table[heading]["pypi-options"])
    if (table.path.parent / "pixi.lock").exists():
        reading.leave_out("its versions and hashes are those of conda's builds", ["pixi.lock"])
    return reading


def _filled(node: Node) -> list[Node]:
    """The items of a list. A key or a dash with nothing after it reads as empty text."""
    if not node:
        return []
    return list(filter(None, node.items()))


def _prefer_pip(reading: Reading, from_pip: Reading) -> None:
    """Drops the conda packages that the pip section pins: pip runs after conda, and replaces them."""
    replaced = {line.package for line in from_pip.packages if line.specifier or line.location}
    reading.packages = [line for line in reading.packages if line.package not in replaced]
    reading.from_conda = reading.from_conda and reading.names_tensorflow


def _platform_marker(node: Node, platform: str) -> str:
    """The marker for conda's name of a system, such as win, or of a platform, such as linux-64."""
    system, _, machine = platform.partition("-")
    if system not in _SYSTEMS:
        raise node.error(
            f"names the platform {platform[:100]}, which tfenv does not know", "Use linux, osx, win or unix."
        )
    machines = " or ".join(f'platform_machine == "{name}"' for name in _MACHINES.get(machine, (machine,)) if name)
    return all_of(f"sys_platform {_SYSTEMS[system]}", machines)


def _add_spec(reading: Reading, path: Path, text: str, marker: str = "") -> None:
    """Adds one of conda's specs to the reading: as its Python, a request for CUDA, a package, or as left out."""
    spec = _parse_spec(path, text.strip())
    channel = re.sub(r"/(label/.*|noarch|(linux|osx|win)-\w+)?$", "", text.rpartition("::")[0]).rpartition("/")[2]
    name = canonicalize_name(spec.name.normalized or "")
    build = spec.build or ""
    specifier = _specifier(spec.version or "")
    if _WHOLE_BUILD.fullmatch(build):
        reading.is_export = True
    if name == "python":
        reading.python = specifier or ""
    elif is_among(name, facts().cuda):
        reading.cuda.append(Line.named(name, specifier or ""))
    elif _is_native(name, build):
        reading.leave_out(_NOT_PYTHON, [spec.name.normalized])
    elif channel and channel.lower() not in _COMMON_CHANNELS and not is_tensorflow_name(name):
        title = f"{name} is left out, since it comes from the conda channel {channel}"
        cause = "A package of that name on the Python index may be a stranger's."
        fix = f"If it is the same one, add {option('--with', name)}."
        fix += f" Otherwise give its wheel or its folder with {option('--with')}."
        reading.findings.append(warning("project-adjusted", title, cause, fix))
    else:
        _add_package(reading, name, specifier, build, text, marker)


def _parse_spec(path: Path, text: str) -> MatchSpec:
    try:
        return MatchSpec(text)
    except (InvalidMatchSpecError, PackageNameMatcherParseError, UnicodeError) as problem:
        title = f"{path}: {redact(text)[:200]!r} is not a conda package"
        fix = "Write it like numpy, numpy=1.19 or numpy>=1.19. pip's lines belong below `- pip:`."
        raise bad_input("bad-requirement", title, fix=fix) from problem


def _is_native(name: str, build: str) -> bool:
    names = facts().conda
    if name in names.not_native or build == "pypi_0" or is_tensorflow_name(name) or name in names.renamed:
        return False
    if is_among(name, names.native):
        return True
    return bool(_WHOLE_BUILD.fullmatch(build)) and not _PYTHON_BUILD.search(build)


def _add_package(reading: Reading, conda_name: str, specifier: str | None, build: str, text: str, marker: str) -> None:
    name = facts().conda.renamed.get(conda_name, conda_name)
    if name in facts().conda.minor_only and specifier and re.fullmatch(r"==[\d.]+\*?", specifier):
        specifier = f"=={minor(specifier.strip('=.*'))}.*"
    line = parse_line(f"{name}{specifier or ''}")
    if not line.name:
        reading.leave_out(_NOT_PYTHON, [redact(text)])
        return
    if specifier is None:
        reading.change(redact(text), name, "pip has no way to write that version")
    elif name != conda_name:
        reading.change(conda_name, line, "that is its name outside conda")
    if line.is_tensorflow and build != "pypi_0":
        reading.from_conda = True
    if conda_name == "keras-gpu" or (line.is_tensorflow and _GPU_BUILD.search(build)):
        reading.cuda.append(Line.named(conda_name))
    reading.conda_names[line.name] = conda_name
    reading.packages.append(line.only_where(marker))


def _specifier(version: str) -> str | None:
    """A version as rattler prints it, in pip's spelling, or None if pip cannot spell it."""
    if version in ("", "*"):
        return ""
    parts = [re.sub(r"^(?=\d)", "==", part) for part in version.split(",")]
    try:
        return str(SpecifierSet(",".join(parts)))
    except InvalidSpecifier:
        return None


def _pixi_feature(feature: Node) -> Reading:
    reading = Reading()
    from_index = Reading()
    for platform, part in {"": feature, **feature["target"].entries()}.items():
        marker = platform and _platform_marker(part, platform)
        for name, entry in part["dependencies"].entries().items():
            _add_spec(reading, entry.path, _conda_spec(name, entry), marker)
        for name, entry in part["pypi-dependencies"].entries().items():
            from_index.packages.append(_pixi_line(from_index, name, entry).only_where(marker))
    _prefer_pip(reading, from_index)
    reading.add(from_index)
    _add_pixi_options(reading, feature["pypi-options"])
    return reading


def _conda_spec(name: str, entry: Node) -> str:
    if not isinstance(entry.value, dict):
        return f"{name} {entry.text()}"
    if entry["path"] or entry["git"] or entry["url"]:
        raise entry.error("is a conda package from a place of its own", "List it below [pypi-dependencies].")
    channel = entry["channel"].text()
    return f"{channel and channel + '::'}{name} {entry['version'].text() or '*'} {entry['build'].text()}"


def _pixi_line(reading: Reading, name: str, entry: Node) -> Line:
    if not isinstance(entry.value, dict):
        return requirement_in(entry.path, name + entry.text().removeprefix("*"))
    line = table_line(name, entry, entry["version"].text().removeprefix("*"), entry["env-markers"].text())
    if entry["index"] and not entry["path"]:
        return replace(line, index=index_at(reading, entry.path.parent, entry["index"].text()))
    return line


def _add_pixi_options(reading: Reading, options: Node) -> None:
    folder = options.path.parent
    reading.options.indexes += [PackageIndex(url=url) for url in options["extra-index-urls"].texts()]
    if options["index-url"]:
        reading.options.indexes.append(PackageIndex(url=options["index-url"].text(), default=True))
    for link in options["find-links"].items():
        reading.options.find_links.append(address_from(folder, (link["url"] or link["path"]).text()))
    for name, entry in options["dependency-overrides"].entries().items():
        reading.overrides.append(_pixi_line(reading, name, entry))
