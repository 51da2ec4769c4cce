from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tfenv.profiles import catalog, companions
from tfenv.util.versions import minor

VERSIONS = [f"{major}.{second}.{patch}" for major in range(3) for second in range(4) for patch in range(3)]
SHORT = st.sampled_from(["0.1", "1", "1.2", "2.0"])
CLAUSE = st.one_of(
    st.builds("{}{}".format, st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), st.sampled_from(VERSIONS) | SHORT),
    st.builds("{}{}.*".format, st.sampled_from(["==", "!="]), SHORT),
    st.builds("~={}".format, st.sampled_from(VERSIONS)),
)
SPECIFIER = st.lists(CLAUSE, max_size=2).map(",".join)


@pytest.mark.parametrize("name", catalog.companions().companions)
def test_a_companion_has_a_source_and_at_most_one_entry_a_release(name):
    companion = catalog.companions().companions[name]
    assert name == canonicalize_name(name)
    assert companion.source
    for release in catalog.releases():
        assert sum(catalog.matches(release, key) for key in companion.versions) <= 1
        assert companions.overlap(companions.versions_for(name, release) or "", "")
        assert all(Requirement(line).name != name for line in companions.needs_of(name, release))
    for key in [*companion.versions, *companion.needs]:
        assert any(catalog.matches(release, key) for release in catalog.releases())


def test_every_minor_release_has_its_date():
    assert set(catalog.history()) == set(map(minor, catalog.releases()))


@pytest.mark.parametrize(
    ("name", "pin", "release", "limit"),
    [
        ("tensorflow-addons", "", "2.2.3", "==0.10.*"),
        ("TensorFlow_Probability", "", "2.10.1", ">=0.17,<0.19"),
        ("tensorflow-text", "", "2.18.1", "==2.18.*"),
        ("tensorflow-addons", ">=0.17", "2.8.4", "==0.17.*"),
        ("transformers", ">=4.40", "2.10.1", ">=4.31,<5"),
        ("transformers", ">=5", "2.18.1", None),
        ("tensorflow-addons", "<0.15", "2.10.1", None),
        ("tensorflow-addons", "", "2.18.1", None),
        ("pandas", "", "2.10.1", None),
    ],
)
def test_a_limit_never_rules_out_the_users_pin(name, pin, release, limit):
    assert companions.limit_for(name, pin, release) == limit


def test_the_general_rule_leaves_other_packages_alone():
    dated = ["tensorflow-ranking", "tf-slim", "keras-vggface", "tensorflowjs", "segmentation-keras"]
    others = ["pandas", "tftpy", "tfenv", "tensorboard", "tensorflow-estimator", "tensorflow-cpu", "tensorflow-hub"]
    assert [name for name in [*dated, *others] if companions.goes_by_date(name)] == dated


def test_an_era_ends_with_the_next_release_but_not_before_companions_have_caught_up():
    assert companions.end_of_era("2.8.4") == date(2022, 5, 16)
    assert companions.end_of_era("2.14.1") == date(2023, 12, 25)
    assert companions.end_of_era("1.15.5") == date(2020, 1, 14)  # 2.0 came out before it
    assert companions.end_of_era(catalog.newest_release()) is None
    assert companions.end_of_era("3.0.0") is None


@given(SPECIFIER, SPECIFIER)
def test_specifiers_overlap_if_a_version_meets_both(first, second):
    if any(version in SpecifierSet(first) & SpecifierSet(second) for version in VERSIONS):
        assert companions.overlap(first, second)


@pytest.mark.parametrize(("first", "second"), [("==0.18.*", ">=0.19"), ("<2", "~=2.1"), ("==1.0", "!=1.*")])
def test_other_specifiers_do_not(first, second):
    assert not companions.overlap(first, second)


def test_a_ceiling_keeps_only_upper_bounds():
    assert [companions.ceiling(text) for text in ("==0.18.*", ">=4,<4.25", ">=3")] == ["<0.19", "<4.25", ""]


@pytest.mark.parametrize("name", ["tensorflow-probability", "tensorflow-model-optimization"])
def test_a_user_of_distutils_gets_setuptools_where_tensorflow_no_longer_brings_it(name):
    assert companions.needs_of(name, "2.21.0") == ["tf-keras"]
    assert companions.needs_of(name, "2.22.0") == ["tf-keras", "setuptools"]


def test_keras_cv_keeps_to_the_keras_3_that_it_can_import():
    assert companions.needs_of("keras-cv", "2.15.1") == []
    assert companions.needs_of("keras-cv", "2.22.0") == ["keras<3.16"]
