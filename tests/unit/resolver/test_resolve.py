import json
import re
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.version import Version

import tfenv as api
from tests.support.cli import DATA, tfenv
from tfenv.host.model import Vendor
from tfenv.host.platforms import PLATFORMS
from tfenv.profiles import catalog
from tfenv.profiles.model import Profile

CASES = json.loads((DATA / "resolve.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_case(case, tmp_path):
    (tmp_path / "target.json").write_text(json.dumps(case["target"]))
    expect = case["expect"]
    result = tfenv(
        "resolve", "--json", "--target", "target.json", *case["args"], cwd=tmp_path, status=expect.get("exit", 0)
    )
    for pattern in expect.get("mentions", ()):
        assert re.search(pattern, result.stdout, re.IGNORECASE), pattern
    if result.status:
        assert result.json["findings"][0]["fix"]
        for suggestion in re.findall(r":  +tfenv deploy (.*)", result.json["findings"][0]["fix"]):
            tfenv("resolve", *shlex.split(suggestion), cwd=tmp_path)
        return
    first = result.json["runtimes"][0]
    assert all(first[key] == expect[key] for key in ("profile", "kind") if key in expect)
    assert all(first[key] in SpecifierSet(expect[key]) for key in ("tensorflow", "python") if key in expect)


def test_explain_lists_what_was_rejected():
    text = tfenv(
        "resolve", "--platform", "linux-x64", "--driver", "470.256.02", "--compute-capability", "7.5", "--explain"
    ).stdout
    assert text.startswith("TensorFlow 2.14.1 (cuda")
    assert re.search(r"cuda 2\.22\.0: .*driver 525\.60\.13", text)


def test_the_cpu_fallback_is_of_the_same_release():
    card = api.Gpu(vendor=Vendor.NVIDIA, compute_capability="7.5", driver="470.256.02")
    plan = api.resolve(api.Request(profiles=["cpu,cuda"]), api.Target(platform="linux-x64", gpus=(card,)))
    assert [(build.profile, build.tensorflow) for build in plan.runtimes] == [("cuda", "2.14.1"), ("cpu", "2.14.1")]


def test_windows_gets_the_real_wheel_not_the_shim():
    def distribution(version):
        return api.resolve(api.Request(tensorflow=version), api.Target(platform="win-x64")).runtimes[0].distribution

    assert [distribution(v) for v in ("2.9.3", "2.15.1", "2.18.0", "2.18.1")] == [
        "tensorflow-cpu",
        *["tensorflow-intel"] * 2,
        "tensorflow-cpu",
    ]


def test_every_release_resolves_for_linux():
    target = api.Target(platform="linux-x64")
    for version in catalog.table("releases")["tensorflow"]:
        for gpu in (False, True):
            assert (
                api.resolve(api.Request(tensorflow=f"=={version}", gpu=gpu), target).runtimes[0].tensorflow == version
            )


def maybe(*values):
    return st.sampled_from([None, *values])


GPUS = st.one_of(
    st.builds(
        api.Gpu,
        vendor=st.just(Vendor.NVIDIA),
        compute_capability=maybe("3.0", "3.5", "5.0", "5.2", "6.1", "7.0", "7.5", "8.6", "8.9", "9.0", "10.0", "12.0"),
        driver=maybe("390.1", "418.87", "450.80.02", "470.256.02", "526.1", "560.94", "580.65.06"),
    ),
    st.builds(api.Gpu, vendor=st.just(Vendor.AMD), gfx=maybe("gfx906", "gfx942", "gfx1031", "gfx1100", "gfx1201")),
    st.builds(api.Gpu, vendor=st.sampled_from([Vendor.INTEL, Vendor.APPLE])),
)
TARGETS = st.builds(
    api.Target,
    platform=st.sampled_from([*["linux-x64", "win-x64"] * 8, *PLATFORMS]),
    glibc=maybe("2.17", "2.27", "2.36"),
    wsl=maybe(None, None, 1, 2),
    cpu_flags=maybe(("avx",), ("avx", "avx2"), ()),
    rocm=maybe("5.4.3", "6.0.0", "6.4.2", "7.2.0", "10.0.0", "4.0"),
    gpus=st.lists(GPUS, max_size=2).map(tuple),
)
REQUESTS = st.builds(
    api.Request,
    gpu=st.booleans(),
    tensorflow=maybe(None, None, "1.15", "2.3", "2.10", "2.14", "2.18", ">=2.16", "<2.12"),
    python=maybe(None, None, None, "3.7", "3.10", "3.14"),
    binding=maybe(*[None] * 6, "gradient", "tensorflow.net", "ml.net"),
    source=maybe(*[None] * 9, "archive", "nuget", "conda-forge"),
)


@given(REQUESTS, TARGETS)
@settings(max_examples=400)
def test_no_plan_breaks_the_catalog(request, target):
    try:
        plan = api.resolve(request, target)
    except api.TfenvError as refusal:
        assert refusal.status in (2, 3)
        assert refusal.finding.cause or refusal.finding.fix
        return
    (build,) = plan.runtimes
    needs, codes = build.requires, [finding.code for finding in plan.findings]
    assert not (request.gpu and build.profile is Profile.CPU)
    assert build.profile is not Profile.CPU or not target.gpus or "cpu-fallback" in codes
    assert needs.platform == target.platform
    assert not (target.glibc and needs.glibc) or Version(target.glibc) >= Version(needs.glibc)
    assert target.cpu_flags is None or set(needs.cpu_flags) <= set(target.cpu_flags)
    assert request.python in (None, build.python)
    if request.tensorflow:
        assert build.tensorflow in SpecifierSet(
            request.tensorflow if request.tensorflow[0] in "<>" else f"=={request.tensorflow}.*"
        )
    if build.source == "wheel" and build.profile is not Profile.ROCM:
        pythons = catalog.table("releases")[build.distribution][build.tensorflow][target.platform][0].split()
        assert build.wheel_python in pythons
    if build.cuda:
        assert not target.windows or Version(build.tensorflow) < Version("2.11")
        fitting = [card_fits(build, gpu, target) for gpu in target.cards(Vendor.NVIDIA)]
        assert all(fitting) or (any(fitting) and "gpu-left-out" in codes)


def card_fits(build, gpu, target):
    """From NVIDIA's tables, not from the rules under test."""
    cuda = Version(build.cuda.version)
    floors = {10: ("410.48", "411.31"), 11: ("450.80.02", "452.39"), 12: ("525.60.13", "528.33")}
    if gpu.driver and Version(gpu.driver) < Version(floors[cuda.major][target.windows_driver]):
        return False
    if gpu.compute_capability is None:
        return True
    card = float(gpu.compute_capability)
    low, high = {
        10: (3.5, 7.5),
        11: (3.5, 9.0),
        12: (5.0, 12.1 if Version(build.tensorflow) >= Version("2.21") else 9.0),
    }[cuda.major]
    open_cudnn = (
        Version(build.tensorflow) >= Version("2.20") and "nvidia-cudnn-cu12<9.11" not in build.packages.constraints
    )
    return low <= card <= high and not (open_cudnn and card < 7.5)
