"""The cuda and wsl2 profiles."""

from collections.abc import Iterator
from dataclasses import replace

from tfenv.findings import Finding, error
from tfenv.host.model import Target, Vendor
from tfenv.host.requirements import CardRange, GpuNeeds
from tfenv.profiles import catalog
from tfenv.profiles.catalog import Row
from tfenv.profiles.model import Cuda, Offer, Profile
from tfenv.util.versions import numbers, older

WSL1 = error(
    "wsl1-no-gpu",
    "WSL1 cannot reach a GPU",
    "GPUs are passed through only in WSL2.",
    "Convert the distribution, in PowerShell:  wsl --set-version <distribution> 2",
)


def obstacle(target: Target) -> Finding | None:
    if target.wsl == 1:
        return WSL1
    if target.platform == "linux-arm64":
        board = (
            "NVIDIA publishes its own wheels for each JetPack" if target.jetson else "NVIDIA's NGC containers have one"
        )
        cause = "The official wheels for Arm (Jetson, GH200, DGX Spark) are CPU-only."
        return error("no-cuda-build", "no official CUDA build exists for linux-arm64", cause, f"For the GPU: {board}.")
    if target.platform not in ("linux-x64", "win-x64"):
        return error(
            "no-cuda-build", f"no CUDA build exists for {target.platform}", "CUDA builds are for linux-x64 and win-x64."
        )
    return None


def wsl2_obstacle(target: Target) -> Finding | None:
    if target.windows:
        cause = "The wsl2 profile deploys a Linux build."
        return error(
            "needs-wsl2", "the wsl2 profile is deployed inside WSL2", cause, "Run the same command inside WSL2."
        )
    return obstacle(target)


def offers(target: Target) -> Iterator[Offer]:
    data = catalog.table("cuda")
    cards = [gpu.compute_capability for gpu in target.cards(Vendor.NVIDIA) if gpu.compute_capability]
    for wheel in catalog.wheels_by_rule(data["distributions"], target.platform):
        build = catalog.rows_for(data["builds"], wheel.version)[0]
        stack = _stack(build, target, cards)
        ranges = tuple(_ranges(build, stack))
        cuda = Cuda(version=build["cuda"], cudnn=(build | stack)["cudnn"], libraries=libraries(build, target.windows))
        yield Offer(
            profile=Profile.CUDA,
            tensorflow=wheel.version,
            distribution=wheel.distribution,
            pythons=wheel.pythons,
            requires=replace(
                wheel.requirements(),
                gpu=GpuNeeds(vendor=Vendor.NVIDIA, compute_capabilities=ranges, nvml="nvml" in build),
            ),
            extra=stack.get("extra", ""),
            packages=catalog.packages_of(build, stack),
            cuda=cuda,
            reasons=tuple(_reasons(cuda, stack, ranges, cards, target)),
            doubt=next(
                (row["why"] for row in catalog.rows_for(data["doubts"], wheel.version) if _any_in(row, cards)), None
            ),
        )


def wsl2_offers(target: Target) -> Iterator[Offer]:
    for offer in offers(target):
        reasons = (*offer.reasons, catalog.table("wsl2")["reason"])
        yield replace(offer, profile=Profile.WSL2, requires=replace(offer.requires, wsl=2), reasons=reasons)


def libraries(build: Row, windows: bool) -> tuple[str, ...]:
    """The file names that a build opens."""
    if windows:
        return tuple(f"{name}64_{suffix}.dll" for name, suffix in build.get("windows", {}).items())
    return tuple(f"lib{name}.so.{suffix}" for name, suffix in build["linux"].items())


def _stack(build: Row, target: Target, cards: list[str]) -> Row:
    def suits(stack: Row) -> bool:
        return (
            target.platform in stack.get("platforms", [target.platform])
            and not any(older(card, stack.get("drops_below", "0")) for card in cards)
            and (bool(cards) or not stack.get("only_for_known_cards"))
        )

    return next(filter(suits, (catalog.table("cuda")["stacks"][name] for name in build["stacks"])))


def _ranges(build: Row, stack: Row) -> Iterator[CardRange]:
    spans = [(span, build["level"], False) for span in build["cards"]]
    if "jit" in build:
        spans.append((build["jit"]["cards"], build["jit"]["level"], True))
    for (low, high), level, jit in spans:
        floors = catalog.table("cuda")["drivers"][level]
        low = max(low, stack.get("drops_below", "0"), key=numbers)
        yield CardRange(
            min=low, max=high, driver=floors["linux"], windows_driver=floors["windows"], cuda_level=level, jit=jit
        )


def _any_in(row: Row, cards: list[str]) -> bool:
    low, high = row["cards"]
    return any(not older(card, low) and not older(high, card) for card in cards)


def _reasons(cuda: Cuda, stack: Row, ranges: tuple[CardRange, ...], cards: list[str], target: Target) -> Iterator[str]:
    yield f"It is built for CUDA {cuda.version}. CUDA and cuDNN {cuda.cudnn} go into the folder; no toolkit is needed."
    if "reason" in stack:
        yield stack["reason"]
    for card in sorted(set(cards)):
        if any(span.jit and span.holds(card) for span in ranges):
            yield (
                f"The build has no kernels for compute capability {card}, so the driver compiles its PTX on first use "
                "(JIT). The first run is slow; later ones use the driver's cache."
            )
    if target.windows:
        yield "2.10 is the last release with CUDA on native Windows. For newer ones, deploy inside WSL2."
