"""The package folders and feeds that the user's NuGet.Config files name."""

import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element

from tfenv.sources.network import Network
from tfenv.sources.nuget_default import default_config
from tfenv.sources.remote import Credentials
from tfenv.util.xml_files import locate, read_xml

_FILE = "NuGet.Config"
_PACKAGE_FOLDER = "globalpackagesfolder"


@dataclass(frozen=True)
class Feed:
    location: str = field(repr=False)  # an address, which may hold credentials, or a folder
    auth: Credentials = field(default=None, repr=False)


@dataclass(repr=False)
class _Config:
    """The sections of all the files, merged. Keys are in lower case."""

    sources: dict[str, str] = field(default_factory=dict)
    disabled: dict[str, str] = field(default_factory=dict)
    options: dict[str, str] = field(default_factory=dict)
    logins: dict[str, Credentials] = field(default_factory=dict)
    is_cleared: bool = False  # whether a file drops the feeds of those before it

    def add_file(self, file: Path) -> None:
        for section in read_xml(file, "NuGet.Config"):
            if section.tag == "packagesources":
                _merge(section, self.sources, file.parent)
                self.is_cleared |= section.find("clear") is not None
            elif section.tag == "disabledpackagesources":
                _merge(section, self.disabled, file.parent)
            elif section.tag == "config":
                _merge(section, self.options, file.parent)
            elif section.tag == "packagesourcecredentials":
                self.logins |= {_source_name(source.tag): _login(source) for source in section}

    def enabled_feeds(self) -> list[Feed]:
        """The nearest file's come first."""
        return [
            Feed(location, _login_from_environment(name) or self.logins.get(name))
            for name, location in reversed(self.sources.items())
            if self.disabled.get(name, "").lower() != "true"
        ]

    def feed_at(self, location: str) -> Feed:
        """The feed at a location, with its credentials if it is one of those configured."""
        for feed in self.enabled_feeds():
            if feed.location == location:
                return feed
        return Feed(location)


def feeds(network: Network) -> list[Feed]:
    """The folder of restored packages first, then --nuget-source or else the configured feeds."""
    config = _read(_config_files(network))
    folder = os.environ.get("NUGET_PACKAGES") or config.options.get(_PACKAGE_FOLDER)
    restored = Feed(folder or os.path.expanduser("~/.nuget/packages"))
    if network.nuget_sources:
        return [restored, *map(config.feed_at, network.nuget_sources)]
    return [restored, *config.enabled_feeds()]


def default_feeds(network: Network, wanted: str) -> list[Feed]:
    """The feeds that the SDK would add at its first run, when it writes the user's own NuGet.Config."""
    files = _config_files(network)
    config = _read(files)
    if network.nuget_sources or network.offline or config.is_cleared or locate(_user_folder(), _FILE):
        return []
    with default_config(wanted) as default:
        merged = _read([default, *files])
    return [feed for feed in merged.enabled_feeds() if feed not in config.enabled_feeds()]


def _read(files: list[Path]) -> _Config:
    config = _Config()
    for file in files:
        config.add_file(file)
    return config


def _user_folder() -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("APPDATA", ""), "NuGet")
    return Path(os.environ.get("DOTNET_CLI_HOME") or os.path.expanduser("~"), ".nuget/NuGet")


def _config_files(network: Network) -> list[Path]:
    """Farthest first, so that nearer ones override."""
    start = (network.project_dir or Path.cwd()).absolute()
    for_mono = Path(os.path.expanduser("~/.config/NuGet"))
    files = [locate(folder, _FILE) for folder in (for_mono, _user_folder(), *reversed(start.parents), start)]
    return [file for file in files if file]


def _merge(section: Element, values: dict[str, str], folder: Path) -> None:
    """Applies a section's clear, remove and add items. Its paths are relative to `folder`."""
    for item in section:
        key = item.get("key", "").strip().lower()
        value = _expand_variables(item.get("value", "").strip())
        if item.tag == "clear":
            values.clear()
        elif item.tag == "remove":
            values.pop(key, None)
        elif item.tag == "add" and value:
            is_location = section.tag == "packagesources" or key == _PACKAGE_FOLDER
            if is_location and "://" not in value:
                value = str(folder / value.replace("\\", os.sep))
            values[key] = value


def _expand_variables(text: str) -> str:
    return re.sub(r"%(\w+)%", lambda match: os.environ.get(match[1], match[0]), text)


def _source_name(tag: str) -> str:
    """Undoes XML's escapes in a name, such as _x0020_ for a space."""
    return re.sub(r"_x([0-9a-f]{4})_", lambda match: chr(int(match[1], 16)), tag)


def _login(source: Element) -> Credentials:
    values = {item.get("key", "").lower(): _expand_variables(item.get("value", "")) for item in source}
    if "cleartextpassword" not in values:
        return None
    return values.get("username", ""), values["cleartextpassword"]


def _login_from_environment(source_name: str) -> Credentials:
    for name, value in os.environ.items():
        if name.lower() != f"nugetpackagesourcecredentials_{source_name}":
            continue
        if match := re.search(r"Username=(.*?);\s*Password=([^;]*)", value, re.IGNORECASE):
            return match[1], match[2]
    return None
