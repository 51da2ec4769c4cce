"""What follows from the values in a line. A rule names one of these under `conclude`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from tfenv.diagnosis import knowledge
from tfenv.diagnosis.logs.patterns import Hit
from tfenv.profiles import catalog
from tfenv.util.versions import minor, numbers, older
from tfenv.util.wording import listing


@dataclass(frozen=True)
class Context:
    """What is known besides the line: from clues in the log, a target file or an inspected install."""

    tags: frozenset[str] = frozenset()
    values: dict[str, str] = field(default_factory=dict)
    pip: str = "python -m pip install"


@dataclass(frozen=True)
class Conclusion:
    hits: list[Hit]
    values: dict[str, str] = field(default_factory=dict)
    tags: frozenset[str] = frozenset()


def _tags(**tags: object) -> frozenset[str]:
    return frozenset(tag.replace("_", "-") for tag, holds in tags.items() if holds)


def _values(hits: list[Hit]) -> dict[str, str]:
    return {name: value for hit in reversed(hits) for name, value in hit.values.items()}


def plain(hits: list[Hit], context: Context) -> Iterator[Conclusion]:
    """Each value is also a tag, so that a case can ask for it."""
    values = _values(hits)
    yield Conclusion(hits, values, frozenset([*values, *(f"{name}={text.lower()}" for name, text in values.items())]))


def each(hits: list[Hit], context: Context) -> Iterator[Conclusion]:
    for hit in hits:
        yield from plain([hit], context)


def libraries(hits: list[Hit], context: Context) -> Iterator[Conclusion]:
    """One conclusion for each family of libraries. A CUDA library's name gives the releases that want it."""
    families: dict[str, list[Hit]] = {}
    for hit in hits:
        name = hit.values["library"]
        own = re.match(r"(lib)*(tensorflow_framework|tensorflow(?=\.)|python|zlibwapi)", name.lower())
        families.setdefault(knowledge.library_family(name) or (own[2] if own else "other"), []).append(hit)
    for family, group in families.items():
        names = list(dict.fromkeys(hit.values["library"] for hit in group))
        windows = names[0].lower().endswith(".dll")
        values, tags = {"library": listing(names)}, {f"family={family}", "dll" if windows else "so"}
        if family == "libraries":
            more, tag = _cuda_for(names, windows)
            values, tags = values | more, tags | {tag}
            if all("cudart" in name for name in names):
                tags.add("only-cudart")
        yield Conclusion(group, values, frozenset(tags))


def _cuda_for(names: list[str], windows: bool) -> tuple[dict[str, str], str]:
    builds = knowledge.builds_wanting(names)
    if not builds:
        for version, releases in knowledge.facts("cuda")["older"].items():
            if any(name.endswith((f".so.{version}", f"64_{version.replace('.', '')}.dll")) for name in names):
                return {"cuda": version, "releases": releases, "needs": f"TensorFlow {releases}: CUDA {version}"}, "old"
        return {"needs": ""}, "unknown-build"
    wanted: dict[tuple[str, str], list[str]] = {}
    for build in builds:
        wanted.setdefault((build["cuda"], build["cudnn"][0]), []).extend(knowledge.releases(build["tensorflow"]))
    if windows:
        wanted = {key: [v for v in versions if older(v, "2.11")] for key, versions in wanted.items()}
    cudnn = {build["cuda"]: build["cudnn"] for build in reversed(builds)}
    needs = [
        f"TensorFlow {knowledge.span(versions)} needs CUDA {cuda} with cuDNN {cudnn[cuda]}"
        for (cuda, _), versions in wanted.items()
    ]
    # The commands are for one of them: CUDA 11 before 10, then the one that most releases use.
    best = max(builds, key=lambda build: (not older(build["cuda"], "11"), len(knowledge.releases(build["tensorflow"]))))
    newest = max((v for v in knowledge.releases(best["tensorflow"]) if not windows or older(v, "2.11")), key=numbers)
    values = {"needs": "; ".join(needs), "cuda": best["cuda"], "cudnn": best["cudnn"], "release": minor(newest)}
    return values, "toolkit" if older(best["cuda"], "12") else "wheels"


def cudnn(hits: list[Hit], context: Context) -> Iterator[Conclusion]:
    values = {name: _cudnn_version(text) for name, text in _values(hits).items()}
    major, second = (*numbers(values["wanted"]), 0, 0)[:2]
    cuda = "12" if (major, second) >= (8, 9) else "11"
    values |= {"requirement": f"nvidia-cudnn-cu{cuda}>={major}.{second},<{major + 1}", "major": str(major)}
    yield Conclusion(hits, values | {"floor": f"{major}.{second}"}, _tags(before_wheels=(major, second) < (8, 5)))


def _cudnn_version(text: str) -> str:
    """Old releases print 7.1.2 as 7102."""
    return text if "." in text or len(text) < 4 else f"{int(text) // 1000}.{int(text) % 1000 // 100}.{int(text) % 100}"


def entry_points(hits: list[Hit], context: Context) -> Iterator[Conclusion]:
    for hit in hits:
        symbol, library = hit.values["symbol"], hit.values.get("name", "tensorflow")
        row = knowledge.entry_point(symbol)
        ours = "tensorflow" in library.lower() and ("name" in hit.values or symbol.startswith("TF"))
        values = {key: row[key] for key in ("text", "redist", "deploy")} if row else {}
        tags = _tags(known=row, unused=knowledge.is_unused_import(symbol), foreign=not ours)
        yield Conclusion([hit], values | {"symbol": symbol}, tags)


def capability(hits: list[Hit], context: Context) -> Iterator[Conclusion]:
    """The releases that have code for the card, where the log names it."""
    card = _values(hits).get("version") or context.values.get("version")
    if not card:
        yield Conclusion(hits)
        return
    fitting = [
        version
        for build in catalog.table("cuda")["builds"]
        for low, high in [*build["cards"], *([build["jit"]["cards"]] if "jit" in build else [])]
        if not older(card, low) and not older(high, card)
        for version in knowledge.releases(build["tensorflow"])
    ]
    tags = _tags(card=True, served=fitting, blackwell=not older(card, "10"))
    yield Conclusion(hits, {"card": card, "releases": knowledge.span(fitting)}, tags)


def gfx(hits: list[Hit], context: Context) -> Iterator[Conclusion]:
    values = _values(hits)
    card = values["gfx"].lower()
    entries = re.split(r"[ ,.]+", values.get("list", "").lower())
    fused = next((entry for entry in entries if entry.count("gfx") > 1 and card in entry), None)
    relative, override = catalog.table("rocm")["near_misses"].get(card, ("", ""))
    values = {"gfx": card, "fused": fused or "", "relative": relative, "override": override}
    yield Conclusion(hits, values, _tags(fused=fused, near_miss=relative))


def wheel(hits: list[Hit], context: Context) -> Iterator[Conclusion]:
    """Which Pythons have a wheel of the release that pip was asked for."""
    values = _values(hits)
    name, asked = values.get("name", "tensorflow").lower(), values.get("version")
    python = re.sub(r"^(\d)\.?", r"\1.", context.values.get("python", ""))
    known = bool(asked and knowledge.pythons_for(asked, "linux-x64"))
    release = minor(asked if asked and known else catalog.newest_release())
    pythons = knowledge.pythons_for(release, "linux-x64")
    tags = _tags(
        foreign=not name.startswith(("tensorflow", "tensorrt", "nvidia", "tf-")),
        pinned=known,
        wrong_python=python
        and python not in pythons
        and (known or not knowledge.releases_for_python(python, "linux-x64")),
        extra=name.startswith(("tensorrt", "nvidia")),
    )
    values = {"name": name, "release": release, "pythons": knowledge.span(pythons), "python": python}
    yield Conclusion(hits, values, tags | {f"name={name}"})


CONCLUSIONS: dict[str, Callable[[list[Hit], Context], Iterator[Conclusion]]] = {
    function.__name__: function for function in (plain, each, libraries, cudnn, entry_points, capability, gfx, wheel)
}
