"""Turns the names that each release has into the two tables that tfenv/profiles/names.py reads."""

import re
import textwrap
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from index_names_child import PRIVATE

from tfenv.profiles.names import COMPAT_V1, Column, Index, Section

NAMES_HEADER = """\
# Written by scripts/index_names, which imported each release on Linux x64.
# The first line has the columns: a minor release, and the stand-alone Keras beside it. Then comes a section for each
# module, and for the classes Model and Sequential. An indented line has ranges of columns, and their members.
#   like=MODULE      the members and submodules that the section does not list are as in MODULE
#   partial          a member that is not listed may exist, as may any whose name begins with an underscore
#   unopened=RANGES  in these columns, the members are not known
"""
MOVES_HEADER = """\
# Written by scripts/index_names. A line has an old module, a public one, and members that are the same object in both.
# old=new is a member that was also renamed. The best place comes first. A move to compat.v1 alone is not listed.
"""
OPENED = ("module", "class")  # the kinds whose members a listing has in full
OWN = (
    *OPENED,
    "partial",
    "file",
    "own",
    "method",
)  # the kinds that TensorFlow or Keras defines, and does not just import
MODULES = ("module", "partial", "file")
# Left unopened for their size. What is deep in contrib tells no releases apart, and two parts of it import every op.
LEFT_OUT = re.compile(r"tensorflow\.contrib\.(\w+\.|quantization|specs)|.*\.(raw_ops|__internal__)\b")
# The modules whose lost names are worth a move: not a copy of the API, nor a private module that code seldom imports.
OLD_MODULES = re.compile(
    r"(tensorflow\.(python\.|contrib\.)?)?keras(?!\.src)(\.\w+){0,2}"
    r"|tensorflow\.contrib\.(?!quantization|specs)\w+"
    r"|tensorflow(?!\.(compat\.v\d|v\d|contrib|python)\b)(\.\w+)*"
)


@dataclass(frozen=True)
class Listing:
    """What index_names_child.py found in one column."""

    column: Column
    names: dict  # each name's kind, and the number of its object, or 0

    @cached_property
    def by_object(self):
        found = defaultdict(list)
        for name, (kind, number) in self.names.items():
            if number and kind in ("own", "class"):
                found[number].append(name)
        return found

    def aliases(self, name):
        """The names of the same function, class or other object of TensorFlow's or Keras's."""
        return self.by_object.get(self.names[name][1], []) if name in self.names else []


class Tree:
    """The listings side by side."""

    def __init__(self, listings):
        self.members = defaultdict(lambda: defaultdict(int))  # by parent and member: the columns that have it
        self.opened = defaultdict(int)
        self.kinds = defaultdict(set)
        for place, listing in enumerate(listings):
            for name, (kind, _) in listing.names.items():
                parent, _, member = name.rpartition(".")
                self.members[parent][member] |= 1 << place
                self.kinds[name].add(kind)
                if kind in OPENED and not LEFT_OUT.match(name):
                    self.opened[name] |= 1 << place

    def columns_with(self, name):
        parent, _, member = name.rpartition(".")
        return self.members[parent][member]

    def is_public(self, name):
        """Whether the name is in the documented API of some release. Keras's is what tensorflow.keras has."""
        if name.startswith("keras"):
            return f"tensorflow.{name}" in self.kinds and self.is_public(f"tensorflow.{name}")
        return not (PRIVATE.match(name) or re.search(r"\._|\.(python|contrib)\b|^tensorflow\.v\d", name))

    def is_complete(self, name):
        """Whether the section lists all public members. Any other lists only those that tell columns apart."""
        is_contrib = name.startswith("tensorflow.contrib") and not PRIVATE.match(name)
        return "class" not in self.kinds[name] and (self.is_public(name) or is_contrib)

    def wanted(self, name):
        """The members to list, with their columns."""
        opened, complete = self.opened[name], self.is_complete(name)
        kinds = MODULES if PRIVATE.match(name) else OWN
        found = {}
        for member, columns in self.members[name].items():
            telling = opened & ~columns and self.kinds[f"{name}.{member}"].intersection(kinds)
            if member.startswith("_"):
                if telling and name.startswith("keras") and "own" in self.kinds[f"{name}.{member}"]:
                    found[member] = columns
            elif complete or telling:
                found[member] = columns
        return found


def render_names(listings):
    tree = Tree(listings)
    index = Index(tuple(listing.column for listing in listings), {})
    everywhere = (1 << len(listings)) - 1
    # A level at a time, so that what a section inherits is settled before the section is.
    level = [(root, everywhere, None) for root in sorted(tree.members[""])]
    while level:
        below = []
        for name, columns, parent in level:
            inherited = parent and index.submodule(parent, *name.rsplit(".", 1))
            if section := settle(name, columns, inherited, tree, index):
                members = sorted(tree.members[name].items()) if tree.opened[name] & columns else ()
                below += [(f"{name}.{member}", has & columns & tree.opened[name], section) for member, has in members]
        level = below
    lines = [" ".join(column.label for column in index.columns)]
    for section in needed(index):
        lines += section_lines(section, index.columns)
    return NAMES_HEADER + "\n".join(lines) + "\n"


def settle(name, columns, inherited, tree, index):
    """The section for a name that exists in `columns`: the inherited one if that is right, or else a new one."""
    opened = tree.opened[name] & columns
    if not opened and not inherited:
        return None
    wanted = tree.wanted(name) if opened else {}
    complete = tree.is_complete(name)

    def like(base):
        plain = Section(name, base, complete, columns & ~opened)
        for member in {*wanted, *listed_members(base)}:
            has = tree.members[name].get(member, 0) & opened
            if (plain.columns_with(member) ^ has) & opened:
                plain.members[member] = has
        return plain

    alike = inherited and inherited.complete == complete and inherited.unopened & columns == columns & ~opened
    if alike and not like(inherited).members:
        return inherited
    last = name.rpartition(".")[2]
    bases = [base for base in index.sections.values() if base.name.rpartition(".")[2] == last and opened]
    if name.startswith("tensorflow.compat.v") and name.count(".") == 2:
        bases.append(index.sections["tensorflow"])
    index.sections[name] = min(map(like, [None, *bases]), key=lambda section: len(section.members))
    return index.sections[name]


def needed(index):
    """The sections that say something, override an inherited one, or lead to such a section."""
    kept = set()
    for name, section in reversed(index.sections.items()):
        says_something = section.complete or section.members or section.base
        if name in kept or says_something or overrides(name, index):
            parts = name.split(".")
            kept.update(".".join(parts[: length + 1]) for length in range(len(parts)))
    return [section for name, section in index.sections.items() if name in kept]


def overrides(name, index):
    """Whether the name would inherit a section if it had none."""
    others = Index(index.columns, {key: section for key, section in index.sections.items() if key != name})
    prefix, *members = name.split(".")
    section = others.sections.get(prefix)
    for member in members:
        section, prefix = section and others.submodule(section, prefix, member), f"{prefix}.{member}"
    return section is not None


def listed_members(section):
    return {*section.members, *listed_members(section.base)} if section else set()


def section_lines(section, columns):
    head = [section.name]
    if section.base:
        head.append(f"like={section.base.name}")
    if not section.complete:
        head.append("partial")
    if section.unopened:
        head.append(f"unopened={ranges(section.unopened, columns)}")
    by_columns = defaultdict(list)
    for member, mask in sorted(section.members.items()):
        by_columns[mask].append(member)
    lines = [" ".join(head)]
    for mask, members in sorted(by_columns.items(), key=lambda item: item[1]):
        lines += wrapped(f" {ranges(mask, columns)} ", members)
    return lines


def ranges(mask, columns):
    """The columns as Index.mask_of reads them. A range to the newest is open, so that a release changes few lines."""
    releases = [column.release for column in columns]
    spans = []
    for run in re.finditer("1+", f"{mask:b}"[::-1]):
        start, end = run.span()
        first = columns[start].label if releases[start] in releases[:start] else releases[start]
        last = columns[end - 1].label if releases[end - 1] in releases[end:] else releases[end - 1]
        if end == len(columns):
            spans.append(f"{first}-")
        else:
            spans.append(first if first == last else f"{first}-{last}")
    return ",".join(spans) or "none"


def wrapped(head, words):
    return [head + line for line in textwrap.wrap(" ".join(words), 400, break_long_words=False)]


def check(table, listings):
    """Stops if the table says that a column lacks a name that was found in it."""
    index = Index.parse(table)
    for parent, members in Tree(listings).members.items():
        for member, columns in members.items():
            for prefix, lacking in index.prefixes(f"{parent}.{member}"):
                if lacking & columns:
                    raise SystemExit(f"The table denies {prefix} in {ranges(lacking & columns, index.columns)}")


def render_moves(listings):
    tree = Tree(listings)
    by_modules = defaultdict(list)
    for old in sorted(tree.kinds):
        old_module, _, member = old.rpartition(".")
        if tree.kinds[old] & {"own", "class"} and OLD_MODULES.fullmatch(old_module) and "._" not in old:
            for rank, new in enumerate(new_names(old, listings, tree)):
                new_module, _, new_member = new.rpartition(".")
                by_modules[old_module, rank, new_module].append(
                    member if member == new_member else f"{member}={new_member}"
                )
    lines = []
    for (old_module, _, new_module), members in sorted(by_modules.items()):
        lines += wrapped(f"{old_module} > {new_module} ", members)
    return MOVES_HEADER + "\n".join(lines) + "\n"


def new_names(old, listings, tree):
    """The best public name of the object in each column that has lost the old name, best first."""

    def order(new):
        elsewhere = new.partition(".")[0] != old.partition(".")[0]
        renamed = new.rpartition(".")[2] != old.rpartition(".")[2]
        lifetime = bin(tree.columns_with(new)).count("1")
        return new.startswith(COMPAT_V1), elsewhere, "experimental" in new, renamed, -lifetime, new.count("."), new

    known, found = set(), set()
    for listing in listings:
        here = {alias for name in ([old] if old in listing.names else known) for alias in listing.aliases(name)}
        here = {name for name in here if tree.is_public(name) and not name.startswith("tensorflow.compat.v2")}
        if here and old not in listing.names:
            found.add(min(here, key=order))
        elif listing.column.release.startswith("1."):
            # Many a plain name of 1.15 is another thing in 2.0. Its twin in compat.v1 stays what it was.
            known |= {name for name in here if name.startswith((COMPAT_V1, "keras"))}
        else:
            known |= here
    return sorted(found - {old.replace("tensorflow", COMPAT_V1, 1)}, key=order)
