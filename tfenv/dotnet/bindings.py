"""The binding table: which TensorFlow a .NET package needs."""

import re
from dataclasses import dataclass
from pathlib import Path

from tfenv.errors import Exit, TfenvError, bad_input
from tfenv.findings import error
from tfenv.profiles import catalog
from tfenv.profiles.model import Kind, Profile, Source
from tfenv.util.wording import listing


@dataclass(frozen=True)
class Binding:
    name: str
    label: str
    kind: Kind
    row: catalog.Row

    def built_for(self, profile: Profile) -> str:
        return str(self.row.get(profile, self.row["tensorflow"]))

    def accepts(self, profile: Profile) -> str:
        return str(self.row.get("accepts", self.built_for(profile)))

    @property
    def python(self) -> str | None:
        return self.row.get("python")

    @property
    def source(self) -> Source | None:
        return Source(self.row["source"]) if "source" in self.row else None

    @property
    def symbols(self) -> tuple[str, ...]:
        return tuple(self.row.get("symbols", ()))

    def explanation(self, profile: Profile) -> str:
        if profile in self.row:
            return f"{self.label} runs on this profile through a fork of the release that it needs."
        release = re.sub(r"^==|\.\*$", "", self.built_for(profile))
        return f"{self.label} needs TensorFlow {release}. {self.row.get('why', '')}".strip()


def binding_table() -> catalog.Row:
    return catalog.table("bindings", Path(__file__).parent)


def name_for(package: str) -> str | None:
    """The binding that goes by this name or NuGet id."""
    wanted = package.strip().lower()
    names = (
        n
        for n, entry in binding_table().items()
        if wanted in (n, n.replace(".", ""), *map(str.lower, entry["packages"]))
    )
    return next(names, None)


def find_binding(text: str) -> Binding:
    """From NAME or NAME==VERSION."""
    given, equals, version = text.partition("=")
    name = name_for(given)
    if name is None:
        fix = (
            f"Use {listing(binding_table(), 'or')}, as in:  --binding tensorflow.net==0.150.0\npythonnet needs no "
            "--binding."
        )
        raise bad_input("unknown-binding", f"unknown binding {given!r}", fix=fix)
    entry, version = binding_table()[name], version.lstrip("=").strip()
    rows = entry["rows"]
    if equals:
        release = re.fullmatch(r"v?([0-9]{1,9}(?:\.[0-9]{1,9}){0,3})(?:\.\*|[-+.]?[A-Za-z][\w.+-]*)?", version)
        if not release:
            raise bad_input(
                "bad-version",
                f"{version!r} is not a version of {entry['title']}",
                fix=f"Write it like this:  --binding {name}==1.2.3",
            )
        rows = [row for row in rows if catalog.matches(release[1], row["versions"])]
    if not rows:
        cause = "It knows versions " + listing(row["versions"] for row in entry["rows"]) + "."
        kind = " --libtensorflow" if entry["kind"] == Kind.LIBTENSORFLOW else ""
        fix = f"Name the release yourself:  tfenv deploy{kind} --tensorflow VERSION"
        title = f"tfenv does not know which TensorFlow {entry['title']} {version} needs"
        raise TfenvError(error("binding-version-unknown", title, cause, fix), Exit.NO_FIT)
    return Binding(name, f"{entry['title']} {version}".strip(), Kind(entry["kind"]), rows[0])
