"""Fetches a NuGet package from the first folder or feed that has it."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from tfenv.errors import TfenvError, transfer_failed
from tfenv.sources.download import cached, download, fetch_json
from tfenv.sources.mirrors import local_path
from tfenv.sources.model import Detail
from tfenv.sources.network import Network
from tfenv.sources.nuget_config import Feed, default_feeds, feeds
from tfenv.sources.remote import NotThere
from tfenv.util.redaction import redact
from tfenv.util.xml_files import locate

log = logging.getLogger(__name__)

FLAG = "--nuget-source"


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    sha256: str | None = None  # once it is locked

    @property
    def file(self) -> str:
        return f"{self.name}.{self.version}.nupkg".lower()

    @property
    def nested_path(self) -> str:
        """Where a version 3 feed keeps the file, as does the folder of restored packages."""
        return f"{self.name}/{self.version}/{self.file}".lower()


def fetch_package(package: Package, network: Network, detail: Detail) -> Path:
    """The package's file. A feed that fails is reported only if no other has the package."""
    if package.sha256 and (path := cached(package.sha256)):
        return path
    failures: list[TfenvError] = []
    searched = []
    for feed in _feeds_to_try(package, network, failures):
        searched.append(feed)
        log.info("looking for %s in %s", package.file, redact(feed.location))
        try:
            if path := _fetch_from(feed, package, network, detail):
                return path
        except NotThere:
            continue
        except TfenvError as failure:
            failures.append(failure)
    if failures:
        raise failures[0]
    raise _not_found(package, searched, network)


def _feeds_to_try(package: Package, network: Network, failures: list[TfenvError]) -> Iterator[Feed]:
    """The SDK is started only when every configured feed has been tried. If it cannot be, that joins `failures`."""
    yield from feeds(network)
    try:
        yield from default_feeds(network, f"{package.name} {package.version}")
    except TfenvError as failure:
        failures.append(failure)


def _fetch_from(feed: Feed, package: Package, network: Network, detail: Detail) -> Path | None:
    if folder := local_path(feed.location):
        file = locate(folder, package.nested_path) or locate(folder, package.file)
        if file is None:
            return None
        return download(os.fspath(file), network, flag=FLAG, sha256=package.sha256)
    address = _address_of(package, feed, network)
    auth = None
    # A feed's credentials are for its own host, not for one that its index points to.
    if urlsplit(address).hostname == urlsplit(feed.location).hostname:
        auth = feed.auth
    return download(address, network, flag=FLAG, sha256=package.sha256, auth=auth, detail=detail)


def _address_of(package: Package, feed: Feed, network: Network) -> str:
    is_version_3 = urlsplit(feed.location).path.endswith(".json")
    if is_version_3:
        return f"{_package_base(feed, network)}/{package.nested_path}"
    return f"{feed.location.rstrip('/')}/package/{package.name}/{package.version}"


def _package_base(feed: Feed, network: Network) -> str:
    """The address below which a version 3 feed keeps its files."""
    origin = urlsplit(feed.location)
    index = fetch_json(feed.location, network, flag=FLAG, auth=feed.auth)
    for base in map(urlsplit, _listed_bases(index)):
        if base.scheme not in ("http", "https"):
            continue
        if base.netloc == origin.netloc.rpartition("@")[2]:
            base = base._replace(netloc=origin.netloc)  # with the credentials in the feed's address
        return base.geturl().rstrip("/")
    title = f"{redact(feed.location)} is not a NuGet feed"
    raise transfer_failed("nuget-feed-unusable", title, "It lists no package address.", f"Check {FLAG}.")


def _listed_bases(index: object) -> list[str]:
    if not isinstance(index, dict) or not isinstance(index.get("resources"), list):
        return []
    resources = [resource for resource in index["resources"] if isinstance(resource, dict)]
    return [str(resource.get("@id")) for resource in resources if "PackageBaseAddress" in str(resource.get("@type"))]


def _not_found(package: Package, searched: list[Feed], network: Network) -> TfenvError:
    cause = "It is in neither the local package folder nor any feed."
    if network.offline:
        cause = "It is in neither the local package folder nor the cache (--offline)."
    fix = f"Name a feed or a folder with {FLAG}, or add one to NuGet.Config."
    evidence = [redact(feed.location) for feed in searched]
    return transfer_failed("nuget-not-found", f"cannot find {package.name} {package.version}", cause, fix, evidence)
