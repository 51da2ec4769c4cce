"""A .NET project and its output folder: packages, settings, assemblies, and the libraries that .NET would try."""

import contextlib
import json
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tfenv.diagnosis.inspectors.assemblies import Assembly, read_assembly
from tfenv.diagnosis.knowledge import old_facts as facts
from tfenv.dotnet.bindings import Binding, binding_table, find_binding
from tfenv.errors import TfenvError
from tfenv.projects.dotnet import PROJECT_ENDINGS, References, binding_of, read_references
from tfenv.projects.msbuild import read_project
from tfenv.runtime.manifest import MANIFEST
from tfenv.util.files import list_folder, read_optional

_SOURCE_ENDINGS = (*PROJECT_ENDINGS, ".sln", ".slnx")
_NATIVE = re.compile(r"(lib)?tensorflow\.(dll|so|dylib)", re.IGNORECASE)
_OUTPUT_SIGNS = (".deps.json", ".runtimeconfig.json", ".exe.config")


@dataclass(frozen=True)
class Copy:
    """A native library in the output folder."""

    path: Path
    searched: bool  # .NET looks below runtimes/ only where deps.json says so


@dataclass(frozen=True, kw_only=True)
class App:
    source: Path | None  # the file that the packages were read from
    project: Path | None
    output: Path | None
    platform: str
    references: References = field(default_factory=dict)
    properties: dict[str, list[str]] = field(default_factory=dict)
    imported: tuple[Path, ...] = ()

    def setting(self, name: str) -> list[str]:
        return [value.lower() for value in self.properties.get(name.lower(), [])]

    def version_of(self, package: str) -> str | None:
        match = re.search(r"\d{1,9}(\.\d{1,9}){0,3}", " ".join(self.references.get(package.lower(), ())))
        return match and match[0]

    @cached_property
    def binding(self) -> Binding | None:
        """None also where its version cannot be told or is not in the table."""
        with contextlib.suppress(TfenvError):
            return find_binding(binding_of(self.source)) if self.source else None
        return None

    @cached_property
    def binding_package(self) -> str | None:
        ids = [p for entry in binding_table().values() for p in (*entry["packages"], *entry.get("brought_by", ()))]
        files = (facts("dotnet")["assemblies"].get(assembly.path.name.lower()) for assembly in self.assemblies)
        return next((package for package in ids if package.lower() in self.references), next(filter(None, files), None))

    @property
    def is_program(self) -> bool | None:
        """None where the project leaves it to the default, which is a class library."""
        kinds = set(self.setting("OutputType"))
        if "library" in kinds or any("netstandard" in name for name in self.setting("TargetFramework")):
            return False
        hosted = self.project and re.search(r"Sdk\.(Web|Worker)", read_optional(self.project) or "")
        return True if kinds or hosted or not self.project else None

    @property
    def has_loose_library(self) -> bool:
        """One that lies in the project's own folders, for the build to copy."""
        files = (
            file for depth in ("", "*/") if self.project for file in self.project.parent.glob(f"{depth}*tensorflow.*")
        )
        return any(_NATIVE.fullmatch(file.name) for file in files)

    @property
    def embeds_python(self) -> bool:
        return self.binding_package in binding_table()["gradient"]["packages"]

    @cached_property
    def redists(self) -> list[str]:
        return [package for package in facts("dotnet")["redists"] if package.lower() in self.references]

    @cached_property
    def assemblies(self) -> list[Assembly]:
        names = list_folder(str(self.output)) if self.output else []
        wanted = (n for n in names if n.lower().endswith((".dll", ".exe")) and not n.startswith("System."))
        return [assembly for name in wanted if self.output and (assembly := read_assembly(self.output / name))]

    @cached_property
    def imports(self) -> dict[str, frozenset[str]]:
        """The entry points, by the name given to DllImport."""
        found: dict[str, frozenset[str]] = {}
        for assembly in self.assemblies:
            for module, names in assembly.imports.items():
                found[module] = found.get(module, frozenset()) | names
        if found or self.embeds_python or not self.binding_package:
            return found
        module = "libtensorflow" if self.binding_package == "TensorFlowSharp" else "tensorflow"
        return {module: frozenset(self.binding.symbols if self.binding else ())}

    @property
    def uses_tensorflow(self) -> bool:
        return bool(self.binding_package or self.redists or self.imports or self.deployment or self.natives)

    @cached_property
    def deployment(self) -> Path | None:
        """The deployment whose loader is compiled into the app."""
        places = [file.parent.parent for file in self.imported if file.name == "tfenv.props"]
        told = [assembly.path.parent / place for assembly in self.assemblies for place in assembly.deployments]
        if not places and not told:
            return None
        # In the order of the loader's Location.cs.
        if chosen := os.environ.get("TFENV_TF_DIR"):
            return Path(os.path.abspath(chosen))
        built = Path(os.path.normpath([*told[-1:], *places][0]))
        nearby = [self.output / built.name, self.output / ".." / built.name] if self.output else []
        whole = (place for place in (*nearby, *places, *told) if os.path.isfile(os.path.join(place, MANIFEST)))
        return next((Path(os.path.normpath(place)) for place in (*whole, *told[-1:])), None)

    @cached_property
    def natives(self) -> list[Path]:
        """Every TensorFlow library in the output folder, for any platform."""
        folders = [self.output, *sorted(self.output.glob("runtimes/*/native"))] if self.output else []
        return [folder / name for folder in folders for name in list_folder(str(folder)) if _NATIVE.fullmatch(name)]

    def copies(self, module: str) -> list[Copy]:
        """The files that DllImport(module) can mean on this platform, in the order in which .NET tries them."""
        if not self.output:
            return []
        system, _, processor = self.platform.replace("-musl", "").partition("-")
        stem = module.partition(".")[0]
        ending = {"win": ".dll", "osx": ".dylib"}.get(system, ".so")
        names = [stem + ending] if system == "win" else [stem + ending, f"lib{stem}{ending}"]
        identifiers = [self.platform, f"{system}10-{processor}", f"{system}7-{processor}", system, "unix"]
        folders = [*(self.output / "runtimes" / rid / "native" for rid in identifiers), self.output]
        ordered = [
            p for name in names for f in folders for p in self.natives if (p.parent, p.name.lower()) == (f, name)
        ]
        copies = [Copy(path, path.parent == self.output or self._is_listed(path.parent)) for path in ordered]
        return sorted(copies, key=lambda copy: not copy.searched)

    def _is_listed(self, folder: Path) -> bool:
        output = folder.parents[2]
        lists = [read_optional(path) or "" for path in output.glob("*.deps.json")]
        return any(f"runtimes/{folder.parent.name}/native/" in text for text in lists) if lists else True


def is_output(folder: Path) -> bool:
    names = [name.lower() for name in list_folder(str(folder))]
    known = facts("dotnet")["assemblies"]
    return any(name.endswith(_OUTPUT_SIGNS) or name in known or _NATIVE.fullmatch(name) for name in names)


def sources_in(folder: Path) -> list[Path]:
    """The project files, or else the solutions, or else a package list."""
    names = list_folder(str(folder))
    kinds = (PROJECT_ENDINGS, _SOURCE_ENDINGS, ("packages.config",))
    return next(filter(None, ([folder / name for name in names if name.lower().endswith(kind)] for kind in kinds)), [])


def read_app(path: Path, platform: str) -> App:
    """`path` is a project file, a package list or an output folder. Raises TfenvError if it cannot be read."""
    if path.is_dir():
        source = max(path.glob("*.deps.json"), key=_size, default=None)
        references = read_references(source) if source else {}
        return App(
            source=source, project=None, output=path, platform=_built_for(source, platform), references=references
        )
    project = read_project(path) if path.suffix.lower() in PROJECT_ENDINGS else None
    built = [path.parent / "bin", *(f for depth in range(1, 5) for f in path.parent.glob("bin" + "/*" * depth))]
    outputs = [
        folder for folder in built if "runtimes" not in folder.relative_to(path.parent).parts and is_output(folder)
    ]
    return App(
        source=path,
        project=path if project else None,
        output=max(outputs, key=_last_build, default=None),
        platform=platform,
        references=read_references(path),
        properties=project.properties if project else {},
        imported=tuple(sorted(project.files)) if project else (),
    )


def _built_for(dependencies: Path | None, platform: str) -> str:
    """An app published for a 32-bit runtime is 32-bit wherever it runs."""
    with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
        name = json.loads(read_optional(dependencies) or "" if dependencies else "")["runtimeTarget"]["name"]
        if name.endswith("-x86"):
            return platform.rpartition("-")[0] + "-x86"
    return platform


def _size(path: Path) -> int:
    return os.lstat(path).st_size


def _last_build(folder: Path) -> float:
    return max(os.lstat(folder / name).st_mtime for name in list_folder(str(folder)))
