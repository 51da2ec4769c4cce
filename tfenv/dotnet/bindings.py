"""The binding table: which TensorFlow a .NET package needs."""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from tfenv.errors import Exit, TfenvError, bad_input
from tfenv.findings import error
from tfenv.profiles import catalog
from tfenv.profiles.model import Kind, Profile, Source
from tfenv.util.toml import read_table
from tfenv.util.wording import listing

# The first group is the release, without a wildcard or a pre-release suffix.
_NUGET_VERSION = re.compile(r"v?([0-9]{1,9}(?:\.[0-9]{1,9}){0,3})(?:\.\*|[-+.]?[A-Za-z][\w.+-]*)?")


@dataclass(frozen=True, kw_only=True)
class BindingRow:
    """What some versions of a binding need. bindings.toml says what each key means."""

    versions: str
    tensorflow: str
    accepts: str | None = None
    forks: dict[Profile, str] = field(default_factory=dict)
    python: str | None = None
    source: Source | None = None
    symbols: tuple[str, ...] = ()
    why: str = ""


@dataclass(frozen=True, kw_only=True)
class BindingEntry:
    """A binding in all its versions."""

    title: str
    packages: tuple[str, ...]  # NuGet ids
    brought_by: tuple[str, ...] = ()
    kind: Kind
    rows: tuple[BindingRow, ...]


@dataclass(frozen=True)
class Binding:
    """A binding in the version that the user has."""

    name: str
    label: str
    kind: Kind
    row: BindingRow

    def built_for(self, profile: Profile) -> str:
        """The specifier of the releases that it was built for."""
        return self.row.forks.get(profile, self.row.tensorflow)

    def accepts(self, profile: Profile) -> str:
        """The specifier of the releases that have every call that it makes."""
        return self.row.accepts or self.built_for(profile)

    @property
    def python(self) -> str | None:
        return self.row.python

    @property
    def source(self) -> Source | None:
        return self.row.source

    @property
    def symbols(self) -> tuple[str, ...]:
        return self.row.symbols

    def explanation(self, profile: Profile) -> str:
        """A sentence or two on which release it needs, and why."""
        if profile in self.row.forks:
            return f"{self.label} runs on this profile through a fork of the release that it needs."
        release = catalog.describe_specifier(self.built_for(profile))
        return f"{self.label} needs TensorFlow {release}. {self.row.why}".strip()


@cache
def bindings() -> dict[str, BindingEntry]:
    """Every binding by its name, in the order of bindings.toml."""
    return read_table(dict[str, BindingEntry], Path(__file__).with_name("bindings.toml"))


def name_for(package: str) -> str | None:
    """The binding that goes by this name or NuGet id."""
    wanted = package.strip().lower()
    for name, entry in bindings().items():
        nuget_ids = [nuget_id.lower() for nuget_id in entry.packages]
        if wanted in (name, name.replace(".", ""), *nuget_ids):
            return name
    return None


def find_binding(text: str) -> Binding:
    """The binding that NAME or NAME==VERSION stands for."""
    given, equals, version = text.partition("=")
    name = name_for(given)
    if name is None:
        fix = (
            f"Use {listing(bindings(), 'or')}, as in:  --binding tensorflow.net==0.150.0\npythonnet needs no --binding."
        )
        raise bad_input("unknown-binding", f"unknown binding {given!r}", fix=fix)
    entry = bindings()[name]
    if not equals:
        return Binding(name, entry.title, entry.kind, entry.rows[0])
    version = version.lstrip("=").strip()
    return Binding(name, f"{entry.title} {version}", entry.kind, _row_for(name, entry, version))


def _row_for(name: str, entry: BindingEntry, version: str) -> BindingRow:
    release = _NUGET_VERSION.fullmatch(version)
    if not release:
        fix = f"Write it like this:  --binding {name}==1.2.3"
        raise bad_input("bad-version", f"{version!r} is not a version of {entry.title}", fix=fix)
    for row in entry.rows:
        if catalog.matches(release[1], row.versions):
            return row
    raise _unknown_version(entry, version)


def _unknown_version(entry: BindingEntry, version: str) -> TfenvError:
    title = f"tfenv does not know which TensorFlow {entry.title} {version} needs"
    cause = f"It knows versions {listing(row.versions for row in entry.rows)}."
    flags = "--tensorflow VERSION"
    if entry.kind is Kind.LIBTENSORFLOW:
        flags = f"--libtensorflow {flags}"
    fix = f"Name the release yourself:  tfenv deploy {flags}"
    return TfenvError(error("binding-version-unknown", title, cause, fix), Exit.NO_FIT)
