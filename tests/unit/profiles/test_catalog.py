"""The catalog's files, the verified versions among them, agree with their types and with each other."""

from pathlib import Path

import pytest
from packaging.requirements import Requirement

import tfenv
from tfenv.profiles import bindings, catalog
from tfenv.profiles.catalog import ceiling_of, sets_in, verified_versions
from tfenv.profiles.schema import Scoped
from tfenv.util.records import dump
from tfenv.util.toml import parse_toml
from tfenv.util.versions import minor

TABLES = Path(catalog.__file__).with_name("tables")
NAMES = sorted({path.stem for path in TABLES.glob("*.toml")} - {"releases", "bindings", "imports"})


def assert_all_loaded(written, loaded, where):
    """Loading ignores unknown keys, so a misspelt one would be lost without a word."""
    if isinstance(written, dict):
        for key in written.keys() - {"source"}:  # a citation, which any row may have
            assert key in loaded, f"{where}.{key} has no field"
            assert_all_loaded(written[key], loaded[key], f"{where}.{key}")
    elif isinstance(written, list):
        for written_item, loaded_item in zip(written, loaded, strict=True):
            assert_all_loaded(written_item, loaded_item, where)
    else:
        assert written == loaded


@pytest.mark.parametrize("name", NAMES)
def test_every_key_of_a_table_has_a_field(name):
    written = parse_toml((TABLES / f"{name}.toml").read_text(encoding="utf-8"))
    read = getattr(catalog, name)
    assert_all_loaded(written, dump(read()), name)


def test_every_key_of_the_binding_table_has_a_field():
    written = parse_toml((TABLES / "bindings.toml").read_text(encoding="utf-8"))
    assert_all_loaded(written, dump(bindings.bindings()), "bindings")


def test_each_release_has_one_cuda_build():
    for release in catalog.releases():
        assert len(catalog.rows_for(catalog.cuda().builds, release)) == 1, release


def test_cuda_builds_name_known_stacks_and_driver_levels():
    table = catalog.cuda()
    for build in table.builds:
        assert set(build.stacks) <= table.stacks.keys()
        assert build.level in table.drivers
        assert build.jit is None or build.jit.level in table.drivers


def test_each_metal_pair_names_a_published_plugin():
    for pair in catalog.metal().pairs:
        assert catalog.find_wheel("tensorflow-metal", pair.metal, "osx-arm64"), pair


def test_rows_are_chosen_by_release_and_platform():
    always = Scoped()
    old = Scoped(tensorflow="<2.11")
    on_windows = Scoped(platforms=("win-x64",))
    rows = [always, old, on_windows]
    assert catalog.rows_for(rows, "2.10.1") == rows
    assert catalog.rows_for(rows, "2.18.0", "win-x64") == [always, on_windows]
    assert catalog.rows_for(rows, "2.10.1", "linux-x64") == [always, old]


LINUX = tfenv.Target(platform="linux-x64")


@pytest.mark.parametrize("release", dict.fromkeys(map(minor, catalog.releases())))
def test_every_release_has_a_set_that_meets_its_pins(release):
    build = tfenv.resolve(tfenv.Request(tensorflow=release), LINUX).runtimes[0]
    assert "numpy" in verified_versions(build.tensorflow, build.python)
    for versions in sets_in(catalog.verified()[build.tensorflow]).values():
        lines = [*catalog.pinned_constraints(build.tensorflow), *catalog.soft_constraints(build.tensorflow, versions)]
        pins = [pin for pin in map(Requirement, lines) if pin.name in versions]
        assert [pin for pin in pins if versions[pin.name] not in pin.specifier] == []


def test_a_row_has_one_version_for_all_pythons_or_one_for_each():
    row = {"python": "3.9 3.10", "six": "1.17.0", "zipp": "3.23.0 -"}
    assert sets_in(row) == {"3.9": {"six": "1.17.0", "zipp": "3.23.0"}, "3.10": {"six": "1.17.0"}}


def test_patches_share_a_set_and_an_unknown_release_has_none():
    assert verified_versions("2.18.0", "3.12") == verified_versions("2.18.1", "3.12") != {}
    assert verified_versions("2.99.0", "3.12") == {}


@pytest.mark.parametrize(("version", "ceiling"), [("2.5.5", "<2.6"), ("26", "<26.1"), ("0.9.0.post1", "<0.10")])
def test_a_ceiling_ends_the_minor_series(version, ceiling):
    assert ceiling_of(version) == ceiling
