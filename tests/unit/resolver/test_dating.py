"""Packages as of a day, from a loopback index that gives upload times."""

import hashlib
from dataclasses import replace

import pytest

from tests.support.asking import asking
from tests.support.mirror import make_wheel, serve
from tests.support.source_packages import publish_source
from tfenv.host.target_file import for_platform
from tfenv.resolver.locking.earlier import Earlier
from tfenv.resolver.locking.locker import Locker
from tfenv.resolver.locking.planner import Planner
from tfenv.sources.network import Network
from tfenv.util.parallel import Reporter

TARGET = for_platform("linux-x64")
# By name, each version with its year and its requirements. A version that ends in "src" has only its source.
INDEX = {
    "tensorflow-cpu": [("2.18.1", 2025, "numpy", "wrapt")],
    "numpy": [("1.26.0", 2019), ("2.0.2", 2024)],
    "wrapt": [("1.11.0", 2019), ("1.12.0", 2023), ("1.13.0", 2026)],
    "plain": [("1", 2018), ("2", 2020, "oldchild"), ("3", 2022, "newchild")],
    "oldchild": [("1", 2019), ("2", 2023)],
    "newchild": [("1", 2019)],
    "young": [("1", 2023, "base>=2"), ("2", 2024, "base>=3")],
    "base": [("1", 2019), ("2", 2022), ("3", 2023), ("4", 2025)],
    "patched": [("1.0.0", 2019), ("1.1.0", 2022), ("1.1.3", 2023), ("1.2.0", 2024)],
    "needy": [("1", 2023, "patched>=1.1")],
    "capping": [("1", 2020, "base<1.5", "numpy<2")],
    "compiled": [("0.1", 2015), ("1src", 2020), ("2", 2022), ("3", 2023)],
    "pure": [("1src", 2020), ("2", 2023), ("3", 2024)],
    "broken": [("1src", 2020), ("2", 2023), ("3", 2024)],
    "outer": [("1", 2020, "compiled")],
    "sourced": [("1src", 2020), ("2src", 2023)],
    "undated": [("1", None), ("2", None)],
    "mine": [("0.1", 2019)],
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("dated")
    for name, versions in INDEX.items():
        links = []
        for version, year, *requires in versions:
            make = publish_source if version.endswith("src") else make_wheel
            options = {"before": "raise SystemExit(1)"} if (name, version) == ("broken", "1src") else {}
            file = make(root / name, name, version.removesuffix("src"), requires=requires, **options)
            uploaded = f' data-upload-time="{year}-06-01T12:00:00Z"' if year else ""
            links.append(
                f'<a href="{file.name}#sha256={hashlib.sha256(file.read_bytes()).hexdigest()}"{uploaded}>x</a>'
            )
        (root / name / "index.html").write_text("".join(links))
    with serve(root) as served:
        yield served


@pytest.fixture
def lock(site, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", site.url)

    def lock(*packages, day="2021-01-01", earlier=(), find_links=(), **inferred):
        request = asking(tensorflow="2.18.1", python="3.12", packages=packages, exclude_newer=day).inferring(**inferred)
        build = Planner(request, ()).for_machine(TARGET).runtimes[0]
        locker = Locker(Network(find_links=find_links), Reporter(), Earlier.of(earlier))
        lock.runtime = locker.lock_build(replace(build, packages=replace(build.packages, conda=())), TARGET)
        lock.notes = locker.notes_on([lock.runtime])
        return {file.name: file.version for file in lock.runtime.files}

    return lock


def test_packages_and_their_dependencies_are_of_the_day_and_tensorflows_are_not(lock):
    assert lock("plain") == {
        "tensorflow-cpu": "2.18.1",
        "numpy": "2.0.2",
        "wrapt": "1.13.0",
        "plain": "2",
        "oldchild": "1",
    }
    assert lock("plain", day="2020-06-01")["plain"] == "2"  # the day itself counts
    assert lock("plain", day="none")["plain"] == "3"


def test_with_all_dated_tensorflows_dependencies_are_of_its_own_time_at_least(lock):
    assert lock(dates_all=True)["wrapt"] == "1.12.0"


def test_a_younger_package_takes_its_oldest_version_with_the_oldest_that_it_needs(lock):
    versions = lock("young", "base")
    assert (versions["young"], versions["base"]) == ("1", "2")
    assert lock("needy")["patched"] == "1.1.3"


def test_a_version_with_no_wheel_gives_way_to_the_next_that_has_one(lock):
    assert lock("outer")["compiled"] == "2"


def test_pure_python_that_is_asked_for_is_built_if_it_can_be(lock):
    versions = lock("pure", "broken")
    assert (versions["pure"], versions["broken"]) == ("1", "2")
    assert lock("pure", "base", earlier=[lock.runtime])["pure"] == "1"


def test_a_package_with_only_source_is_dated_too(lock):
    assert lock("sourced")["sourced"] == "1"


def test_a_dated_packages_own_limits_hold(lock):
    versions = lock("capping", "base", day="2022-12-01")
    assert (versions["base"], versions["numpy"]) == ("1", "1.26.0")


def test_a_pin_or_a_floor_after_the_day_is_kept(lock):
    assert lock("plain==3")["plain"] == "3"
    assert lock("base>=3")["base"] == "3"


def test_an_index_with_no_dates_gets_a_warning(lock):
    assert lock("undated", "plain")["undated"] == "2"
    assert [(note.code, note.title.split()[0]) for note in lock.notes] == [("no-upload-dates", "undated")]


def test_a_strangers_older_package_does_not_displace_the_users_own(lock, tmp_path):
    make_wheel(tmp_path, "mine", "1.0")
    assert lock("mine", find_links=(str(tmp_path),))["mine"] == "1.0"


def test_a_package_that_rules_out_a_pythons_first_patch_is_taken(lock, tmp_path):
    wheel = make_wheel(tmp_path, "strict", requires=["base\nRequires-Python: >=3.12.1"])
    assert lock(str(wheel), day="none")["strict"] == "1.0"


def test_a_lock_keeps_its_versions_until_the_day_changes(lock):
    lock("plain", day="none")
    assert lock("plain", earlier=[lock.runtime])["plain"] == "2"
    assert lock("plain", "base", earlier=[lock.runtime])["base"] == "1"
