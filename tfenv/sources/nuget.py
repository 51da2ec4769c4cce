"""SciSharp's redist packages, the split Linux GPU one included."""

import os
import re
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from tfenv.errors import Exit, TfenvError, transfer_failed
from tfenv.profiles.model import Source
from tfenv.projects.msbuild import locate
from tfenv.sources.download import NotThere, cached, download, fetch_json, forget_download, local_path
from tfenv.sources.model import Detail, LockedFile, hash_mismatch
from tfenv.sources.network import Network
from tfenv.sources.nuget_config import Feed, feeds
from tfenv.sources.unpack import BROKEN, unpack_file, unusable_archive
from tfenv.util.files import MB, PLAIN_NAME, decode, sha256_of
from tfenv.util.redaction import redact

_FLAG = "--nuget-source"
_PART_LIMIT = 50


def lock_nuget(package: str, network: Network, detail: Detail) -> list[LockedFile]:
    """The package and the parts that it is split into. Feeds give no SHA-256, so the files are fetched to learn it."""
    name, _, version = package.partition("/")
    queue = [(name, version)]
    locked: dict[str, LockedFile] = {}
    while queue and len(locked) < _PART_LIMIT:
        part, part_version = queue.pop(0)
        if part.lower() not in locked:
            path = _fetch(part, part_version, network, detail)
            locked[part.lower()] = file = LockedFile(
                source=Source.NUGET,
                name=part,
                version=part_version,
                file=f"{part}.{part_version}.nupkg".lower(),
                sha256=sha256_of(path),
                size=path.stat().st_size,
                published_hash=False,
            )
            queue += [found for found in _dependencies(path, file) if found[0].lower().startswith(name.lower() + "-")]
    return list(locked.values())


def install_nuget(files: Sequence[LockedFile], platform: str, network: Network, root: Path, detail: Detail) -> None:
    def place(name: str) -> tuple[Path, str] | None:
        # Older packages name only the system: runtimes/linux/native.
        match = re.fullmatch(
            rf"(?:runtimes|fragments)/(?:{platform}|{platform.partition('-')[0]})/native/([^/]+)", name
        )
        return (root, f"lib/{match[1]}") if match else None

    for file in files:
        unpack_file(_fetch(file.name, file.version, network, detail, file.sha256), file.file, place)
    for first in (root / "lib").glob("*.fragment1"):
        _join(first.with_suffix(""))


def _join(library: Path) -> None:
    """The primary package holds only a placeholder under the library's name, and the hash of the whole."""
    fragments = sorted(
        library.parent.glob(f"{library.name}.fragment[0-9]*"), key=lambda path: (len(path.name), path.name)
    )
    library.unlink(missing_ok=True)
    with library.open("wb") as whole:
        for fragment in fragments:
            with fragment.open("rb") as part:
                shutil.copyfileobj(part, whole, MB)
            fragment.unlink()
    stated = library.with_name(library.name + ".sha")
    if stated.exists():
        expected, found = decode(stated.read_bytes()).strip().lower()[:64], sha256_of(library)
        if expected != found:
            raise hash_mismatch(
                f"{library.name}, joined from its fragments,", [f"expected {expected}", f"found {found}"]
            )
        stated.unlink()


def _dependencies(path: Path, file: LockedFile) -> Iterator[tuple[str, str]]:
    try:
        with zipfile.ZipFile(path) as package:
            names = [name for name in package.namelist() if name.lower().endswith(".nuspec") and "/" not in name]
            text = decode(package.open(names[0]).read(MB)) if names else ""
    except BROKEN as problem:
        forget_download(file.sha256)
        raise unusable_archive(
            file.file, problem, Exit.TRANSFER, f"Try again, or name another feed with {_FLAG}."
        ) from problem
    for tag in re.findall(r"<dependency\s[^>]*", text):
        values = dict(re.findall(r"""(\w+)\s*=\s*["']([^"']*)""", tag))
        version = re.search(r"[0-9][\w.-]*", values.get("version", ""))
        if PLAIN_NAME["test"](values.get("id", "")):
            yield values["id"], version[0] if version else file.version


def _fetch(name: str, version: str, network: Network, detail: Detail, sha256: str | None = None) -> Path:
    if sha256 and (path := cached(sha256)):
        return path
    file = f"{name}.{version}.nupkg".lower()
    nested = f"{name.lower()}/{version.lower()}/{file}"
    failure: TfenvError | None = None
    searched = feeds(network)
    for feed in searched:
        try:
            if folder := local_path(feed.location):
                if found := locate(folder, nested) or locate(folder, file):
                    return download(os.fspath(found), network, flag=_FLAG, sha256=sha256)
                continue
            base = _package_base(feed, network)
            address = f"{base}/{nested}" if base else f"{feed.location.rstrip('/')}/package/{name}/{version}"
            # A feed's credentials are for its own host, not for one that its index points to.
            auth = feed.auth if urlsplit(address).hostname == urlsplit(feed.location).hostname else None
            return download(address, network, flag=_FLAG, sha256=sha256, auth=auth, detail=detail)
        except NotThere:
            continue
        except TfenvError as problem:
            failure = failure or problem
    cause = "It is in neither the local package folder nor " + (
        "the cache (--offline)." if network.offline else "any feed."
    )
    fix = f"Name a feed or a folder with {_FLAG}, or add one to NuGet.Config."
    raise failure or transfer_failed(
        "nuget-not-found", f"cannot find {name} {version}", cause, fix, (redact(f.location) for f in searched)
    )


def _package_base(feed: Feed, network: Network) -> str | None:
    """Where a version 3 feed keeps its files. None for a version 2 feed."""
    if not urlsplit(feed.location).path.endswith(".json"):
        return None
    index = fetch_json(feed.location, network, flag=_FLAG, auth=feed.auth)
    resources = index.get("resources") if isinstance(index, dict) else None
    for resource in resources if isinstance(resources, list) else ():
        if isinstance(resource, dict) and "PackageBaseAddress" in str(resource.get("@type")):
            base, origin = urlsplit(str(resource.get("@id"))), urlsplit(feed.location)
            if base.scheme in ("http", "https"):
                same = base.netloc == origin.netloc.rpartition("@")[2]
                return (base._replace(netloc=origin.netloc) if same else base).geturl().rstrip("/")
    raise transfer_failed(
        "nuget-feed-unusable",
        f"{redact(feed.location)} is not a NuGet feed",
        "It lists no package address.",
        f"Check {_FLAG}.",
    )
