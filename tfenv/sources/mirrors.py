"""Chooses the Python indexes and the conda channel, from the flags and then from the user's settings."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from tfenv.sources.network import Fallback, Network, PackageIndex
from tfenv.sources.tool_settings import address_from, read_conda_settings, read_pip_settings, read_uv_settings
from tfenv.util.credentials import expand_address

_CHANNEL = "conda-forge"


@dataclass(frozen=True, kw_only=True, repr=False)  # no repr: addresses may hold credentials
class Indexes:
    """Where uv looks for Python packages."""

    added: Sequence[PackageIndex] = ()  # in the order of the search, which ends with the default one
    default: PackageIndex
    find_links: Sequence[str] = ()
    trusted_hosts: Sequence[str] = ()
    no_index: bool = False
    first_match: bool = False
    # Whether pages that were just fetched serve again, though a mirror allows no caching. Dating runs uv many times.
    reuses_pages: bool = False

    @property
    def searched(self) -> list[PackageIndex]:
        """The added indexes that any package may come from."""
        if self.no_index:
            return []
        return [index for index in self.added if not index.explicit]

    @property
    def strategy(self) -> str:
        """uv's name for the way to search these indexes.

        Its "first match" stops at an index that has the version only for another Python. So where an index may be
        passed over, uv looks in all of them, and uv/indexes.py then finds the index to tie each package to.
        """
        if chosen := os.environ.get("UV_INDEX_STRATEGY"):
            return chosen
        if all(index.fallback is Fallback.NEVER for index in self.searched):
            return "first-index"
        return "unsafe-first-match" if self.first_match else "unsafe-best-match"

    def named(self, name: str) -> PackageIndex | None:
        return next((index for index in self.added if index.name == name), None)

    def only(self, index: PackageIndex) -> "Indexes":
        """These settings with one index in place of all, to ask that index alone."""
        return Indexes(default=replace(index, explicit=False), trusted_hosts=self.trusted_hosts)


def python_index(network: Network) -> Indexes:
    """The indexes of the flags, the variables, the project, uv's settings and pip's, in that order."""
    pip = read_pip_settings()
    uv = read_uv_settings()
    uv_links = os.environ.get("UV_FIND_LINKS", "").split(",")
    links = _as_addresses([*network.find_links, *uv_links, *uv.find_links, *pip.find_links])
    listed = _without_repeats([*_from_variables("UV_INDEX", "UV_EXTRA_INDEX_URL"), *network.indexes, *uv.indexes])
    default = _default_index(network, listed, pip.index_url)
    before, after = _around_public(listed, default)
    pip_extras = _as_addresses(pip.extra_index_urls)
    added = [
        *map(_extra_index, _as_addresses(network.extra_index_urls)),
        *before,
        *(_extra_index(address) for address in pip_extras if not local_path(address)),
        *(PackageIndex(url=address, fallback=Fallback.IF_NOTHING_FITS, flat=True) for address in links),
        # A folder in pip's own settings is this machine's stock of wheels, for whatever is installed here.
        *(
            PackageIndex(url=address, fallback=Fallback.IF_NOTHING_FITS)
            for address in pip_extras
            if local_path(address)
        ),
        *after,
    ]
    return Indexes(
        added=[replace(index, url=expand_address(index.url), default=False) for index in added],
        default=replace(default, url=expand_address(default.url)),
        find_links=links,
        trusted_hosts=[
            *network.trusted_hosts,
            *pip.trusted_hosts,
            *uv.trusted_hosts,
            *os.environ.get("UV_INSECURE_HOST", "").split(),
        ],
        no_index=network.no_index or (not network.index_url and (pip.no_index or uv.no_index)),
    )


def local_path(location: str) -> Path | None:
    """The path that a location stands for, or None for an address on the network."""
    if location.startswith("file:"):
        return Path(url2pathname(urlsplit(location).path))
    if "://" in location:
        return None
    return Path(location)


def conda_channel(network: Network) -> str:
    """The address of conda-forge or of its mirror. Where no mirror is set, the channel's bare name."""
    chosen = network.channel or os.environ.get("TFENV_TF_CHANNEL")
    if not chosen:
        return _configured_channel()
    if os.path.isdir(chosen):
        return Path(chosen).absolute().as_uri()
    return chosen


def _extra_index(address: str) -> PackageIndex:
    return PackageIndex(url=address, fallback=Fallback.IF_PIN_MISSING)


def _from_variables(*names: str) -> list[PackageIndex]:
    """The indexes in uv's variables, where each address may have NAME= before it."""
    found = [word for name in names for word in re.findall(r"(?:([\w.-]+)=)?(\S+)", os.environ.get(name, ""))]
    return [PackageIndex(name=name.lower(), url=address_from(Path.cwd(), url)) for name, url in found]


def _without_repeats(indexes: Iterable[PackageIndex]) -> list[PackageIndex]:
    """The indexes without repeats. As in uv, the first index of a name hides the later ones."""
    first: dict[tuple[str, bool], PackageIndex] = {}
    for index in indexes:
        first.setdefault((index.name or index.url, index.default and not index.name), index)
    return list(first.values())


def _default_index(network: Network, listed: Sequence[PackageIndex], pip_default: str | None) -> PackageIndex:
    def defaults(indexes: Iterable[PackageIndex]) -> list[PackageIndex]:
        return [index for index in indexes if index.default and not index.explicit and not index.is_public]

    if network.index_url:
        return PackageIndex(url=network.index_url)
    variables = _from_variables("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
    return [*defaults(network.indexes), *variables, *defaults(listed), PackageIndex(url=pip_default or "")][0]


def _around_public(
    listed: Sequence[PackageIndex], default: PackageIndex
) -> tuple[list[PackageIndex], list[PackageIndex]]:
    """Splits the indexes where the public one is listed. The default index takes its place, and its name for ties."""
    before: list[PackageIndex] = []
    after: list[PackageIndex] = []
    for position, index in enumerate(listed):
        is_searched = not (index.default or index.explicit)
        if index.is_public:
            has_followers = any(not (later.default or later.explicit) for later in listed[position + 1 :])
            index = replace(index, url=default.url, explicit=not (is_searched and has_followers))
            (before if index.explicit else after).append(index)
        else:
            (after or before).append(replace(index, explicit=not is_searched))
    return before, after


def _as_addresses(locations: Iterable[str]) -> list[str]:
    """Each location once, as an address. A missing local folder is dropped, as by pip; uv would stop at it."""
    addresses = []
    for location in map(expand_address, filter(None, locations)):
        folder = local_path(location)
        if folder is None:
            addresses.append(location)
        elif os.path.exists(expanded := os.path.expanduser(folder)):
            addresses.append(Path(expanded).absolute().as_uri())
    return list(dict.fromkeys(addresses))


def _configured_channel() -> str:
    conda = read_conda_settings()
    if conda.mirrors:
        return conda.mirrors[0]
    for channel in conda.channels:
        if "://" in channel and _CHANNEL in channel:
            return channel
    if base := conda.custom_base or conda.channel_alias:
        return f"{base.rstrip('/')}/{_CHANNEL}"
    return _CHANNEL
